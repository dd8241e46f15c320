package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/ephemeral"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/screen"
)

func claimNames(pod *corev1.Pod) (names []string) {
	for i, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		} else if v.Ephemeral != nil {
			names = append(names, ephemeral.VolumeClaimName(pod, &pod.Spec.Volumes[i]))
		}
	}
	return names
}

func (e *exam) usersOf(claim *corev1.PersistentVolumeClaim) []*corev1.Pod {
	return e.podsBy(claim.Namespace, "claim", claim.Name, claimNames)
}

// claimsOf returns what is wrong with a pod's claims, other than that they wait for the pod.
func (e *exam) claimsOf(pod *corev1.Pod) (causes []*Cause) {
	for _, name := range claimNames(pod) {
		switch claim, missing := find[*corev1.PersistentVolumeClaim](e, pod.Namespace, name); {
		case missing:
			causes = append(causes, absent[*corev1.PersistentVolumeClaim](e, pod.Namespace, name))
		case claim != nil && (claim.DeletionTimestamp != nil || e.unbound(claim) != nil):
			causes = append(causes, causesOf(e, claim)...)
		}
	}
	return causes
}

func (e *exam) claim(claim *corev1.PersistentVolumeClaim) verdict {
	if claim.Status.Phase == corev1.ClaimBound {
		return verdict{state: "is bound to " + claim.Spec.VolumeName}
	}
	if c := e.unbound(claim); c != nil {
		return verdict{"is not bound", alone(c)}
	}
	v := verdict{"waits for a pod to be placed", causesOf(e, e.usersOf(claim)...)}
	if v.causes == nil {
		v.causes = alone(fault("Unused", RefOf(claim), "gets its volume only once a pod uses it (WaitForFirstConsumer)").benign(true).then("Create a pod that mounts it."))
	}
	return v
}

// unbound returns why a claim has no volume, or nil if it has one or only waits for its pod.
func (e *exam) unbound(claim *corev1.PersistentVolumeClaim) *Cause {
	if claim.Status.Phase == corev1.ClaimBound {
		return nil
	}
	if name := claim.Spec.VolumeName; name != "" {
		if _, missing := find[*corev1.PersistentVolume](e, "", name); missing {
			return absent[*corev1.PersistentVolume](e, "", name)
		}
		return e.noVolume(claim, "names the volume "+name+", which it cannot have")
	}
	name := storagehelpers.GetPersistentVolumeClaimClass(claim)
	if name == "" {
		return e.noVolume(claim, "has no storage class, and no volume fits it")
	}
	class, missing := find[*storagev1.StorageClass](e, "", name)
	switch {
	case missing && slices.ContainsFunc(list[*corev1.PersistentVolume](e, ""), func(v *corev1.PersistentVolume) bool { return v.Spec.StorageClassName == name }):
		return e.noVolume(claim, "fits no volume of the class "+name)
	case missing:
		return absent[*storagev1.StorageClass](e, "", name).quoting("The cluster's classes are: " + cmp.Or(screen.Some(namesOf(list[*storagev1.StorageClass](e, ""))), "none") + ".")
	case class == nil:
		return fault("Unknown", RefOf(claim), "is Pending, and its class cannot be read").quoting(e.warning(claim)).then("Ask again with the right to list storage classes.")
	}
	waits := ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer && claim.Annotations[storagehelpers.AnnSelectedNode] == ""
	static := class.Provisioner == storagehelpers.NotSupportedProvisioner
	switch fits := func(v *corev1.PersistentVolume) bool { return mismatch(claim, v) == nil }; {
	case waits && (!static || slices.ContainsFunc(list[*corev1.PersistentVolume](e, ""), fits)):
		return nil
	case static:
		return e.noVolume(claim, "fits no volume of the class "+name)
	}
	if said := e.warning(claim, "ProvisioningFailed"); said != "" {
		return fault("Provisioner", RefOf(claim), "is refused by the provisioner %s", class.Provisioner).quoting(said).then("Change the claim or its class as that says.")
	}
	return fault("Provisioner", RefOf(class), "has the provisioner %s, which has made no volume", class.Provisioner).then("See that this provisioner is installed, and runs.")
}

// noVolume shows how the volumes that come closest to a claim miss it.
func (e *exam) noVolume(claim *corev1.PersistentVolumeClaim, says string) *Cause {
	c := fault("NoVolume", RefOf(claim), "%s", says).then("Create a volume that fits, change the claim, or give it a class that makes volumes.")
	c.deepen = func(c *Cause) {
		volumes := slices.DeleteFunc(list[*corev1.PersistentVolume](e, ""), func(v *corev1.PersistentVolume) bool {
			return claim.Spec.VolumeName != "" && v.Name != claim.Spec.VolumeName
		})
		slices.SortStableFunc(volumes, func(a, b *corev1.PersistentVolume) int { return len(mismatch(claim, a)) - len(mismatch(claim, b)) })
		for _, v := range volumes[:min(len(volumes), 3)] {
			c.quoting(fmt.Sprintf("The volume %s %s.", v.Name, cmp.Or(strings.Join(mismatch(claim, v), ", and "), "fits, and is about to be bound")))
		}
	}
	return c
}

func mismatch(claim *corev1.PersistentVolumeClaim, v *corev1.PersistentVolume) (misses []string) {
	miss := func(is bool, format string, args ...any) {
		if is {
			misses = append(misses, fmt.Sprintf(format, args...))
		}
	}
	holder := ptr.Deref(v.Spec.ClaimRef, corev1.ObjectReference{})
	has, wants := v.Spec.Capacity.Storage(), claim.Spec.Resources.Requests.Storage()
	class, wanted := storagehelpers.GetPersistentVolumeClass(v), storagehelpers.GetPersistentVolumeClaimClass(claim)
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(claim.Spec.Selector, &metav1.LabelSelector{}))
	miss(holder.Name != "" && !storagehelpers.IsVolumeBoundToClaim(v, claim), "is %s, for the claim %s/%s", v.Status.Phase, holder.Namespace, holder.Name)
	miss(has.Cmp(*wants) < 0, "has %s, not %s", has, wants)
	miss(class != wanted, "has the class %q, not %q", class, wanted)
	miss(!storagehelpers.CheckAccessModes(claim, v), "has the access modes %v, not %v", v.Spec.AccessModes, claim.Spec.AccessModes)
	miss(storagehelpers.CheckVolumeModeMismatches(&claim.Spec, &v.Spec), "has another volumeMode")
	miss(err == nil && !selector.Matches(labels.Set(v.Labels)), "lacks the labels %s", selector)
	return misses
}

func (e *exam) volume(v *corev1.PersistentVolume) verdict {
	state := "is " + string(cmp.Or(v.Status.Phase, corev1.VolumePending))
	if v.Status.Phase != corev1.VolumeFailed {
		return verdict{state: state}
	}
	return verdict{state, alone(fault("Failed", RefOf(v), "could not be reclaimed").quoting(v.Status.Message).then("Remove its data by hand, and delete it."))}
}
