package storage

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

// StorageClass says how volumes are made for the claims that name it.
func StorageClass() *kinds.Kind {
	return kinds.Define(names("StorageClass", "storageclasses", "sc"), kinds.Rules[*storagev1.StorageClass]{
		Traits: kinds.Traits{DeleteReturnsObject: true},
		Default: func(c *storagev1.StorageClass) {
			check.Default(&c.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
			check.Default(&c.VolumeBindingMode, storagev1.VolumeBindingImmediate)
		},
		Validate: check.Rule(validateStorageClass),
		Warn:     check.Advice(warnStorageClass),
		Columns:  storageClassColumns(),
	})
}

func validateStorageClass(root check.Field, c, old *storagev1.StorageClass) {
	validateProvisioner(root.Child("provisioner"), c.Provisioner)
	validateParameters(root.Child("parameters"), c.Parameters)
	if policy := ptr.Deref(c.ReclaimPolicy, ""); policy != "" {
		check.Enum(root.Child("reclaimPolicy"), policy, corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain)
	}
	check.OptionalEnum(root.Child("volumeBindingMode"), c.VolumeBindingMode, storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer)
	// A term without expressions counts as a duplicate even by itself.
	terms := check.Seen[string]{"{}": true}
	for at, term := range check.Items(root.Child("allowedTopologies"), c.AllowedTopologies) {
		at := at.Child("matchLabelExpressions")
		terms.Unique(at, validateTopology(at, term.MatchLabelExpressions))
	}
	if old != nil {
		validateFixed(root.Child("provisioner"), c.Provisioner, old.Provisioner)
		validateFixed(root.Child("parameters"), c.Parameters, old.Parameters)
		validateFixed(root.Child("reclaimPolicy"), c.ReclaimPolicy, old.ReclaimPolicy)
		check.Immutable(root.Child("volumeBindingMode"), c.VolumeBindingMode, old.VolumeBindingMode)
	}
}

// validateTopology returns a text that is the same for terms of the same meaning.
func validateTopology(at check.Field, expressions []corev1.TopologySelectorLabelRequirement) string {
	keys, meaning := check.Seen[string]{}, map[string][]string{}
	for at, e := range check.Items(at, expressions) {
		check.QualifiedName(at.Child("key"), e.Key)
		keys.Unique(at.Child("key"), e.Key)
		check.NotEmpty(at.Child("values"), e.Values)
		values := check.Seen[string]{}
		for at, value := range check.Items(at.Child("values"), e.Values) {
			values.Unique(at, value)
		}
		meaning[e.Key] = slices.Sorted(maps.Keys(values))
	}
	text, _ := json.Marshal(meaning) // lists of strings always encode
	return string(text)
}

func warnStorageClass(root check.Field, c, _ *storagev1.StorageClass) {
	for at, term := range check.Items(root.Child("allowedTopologies"), c.AllowedTopologies) {
		for at, e := range check.Items(at.Child("matchLabelExpressions"), term.MatchLabelExpressions) {
			podspec.WarnNodeLabel(at.Child("key"), e.Key)
		}
	}
}

func storageClassColumns() []kinds.Column[*storagev1.StorageClass] {
	name := kinds.Text("Name", "The class's name, and whether it is the default.", func(c *storagev1.StorageClass) string {
		if c.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			c.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true" {
			return c.Name + " (default)"
		}
		return c.Name
	})
	name.Format = "name"
	expansion := flag("AllowVolumeExpansion", "Whether claims can grow.", func(c *storagev1.StorageClass) bool { return ptr.Deref(c.AllowVolumeExpansion, false) })
	expansion.Type = "string"
	return []kinds.Column[*storagev1.StorageClass]{
		name,
		kinds.Text("Provisioner", "What makes the volumes.", func(c *storagev1.StorageClass) string { return c.Provisioner }),
		kinds.Text("ReclaimPolicy", "What becomes of a volume after its claim.", func(c *storagev1.StorageClass) string { return cell.Or(c.ReclaimPolicy, cell.Unset) }),
		kinds.Text("VolumeBindingMode", "When a claim gets its volume.", func(c *storagev1.StorageClass) string { return cell.Or(c.VolumeBindingMode, cell.Unset) }),
		expansion,
		kinds.AgeColumn[*storagev1.StorageClass](),
	}
}
