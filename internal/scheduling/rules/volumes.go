package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/ephemeral"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/scheduling/model"
)

// Claim is the Subject of a reason about one of the pod's claims.
type Claim string

// storageWakes passes changes of the pod's own claims, and of all other storage.
func storageWakes(p *model.Pod) Wakes {
	return Wakes{model.StorageChanged: func(change model.Change) bool {
		return change.Claim.Name == "" || change.Claim.Namespace == p.Object.Namespace && slices.Contains(p.Claims, change.Claim.Name)
	}}
}

// volumePlan is a pod's claims, sorted by what they ask of a node.
type volumePlan struct {
	bound   []model.Binding
	delayed []*delayedClaim
	// broken holds the reasons that no node can mend.
	broken []Reason
}

// delayedClaim waits for its first consumer.
type delayedClaim struct {
	claim *corev1.PersistentVolumeClaim
	class *storagev1.StorageClass
	// selected is the node that an earlier pod or attempt chose, if any.
	selected string
	// volumes are those that would do on some node.
	volumes []*corev1.PersistentVolume
	// room selects the nodes with enough capacity. It is nil if the driver does not report any.
	room []labels.Selector
}

// VolumeBinding keeps a pod where its volumes are, or can be found or made.
func VolumeBinding(c *model.Cluster, p *model.Pod) *Check {
	if len(p.Claims) == 0 {
		return nil
	}
	plan := planVolumes(&c.Storage, p)
	if len(plan.broken) > 0 {
		return Refuse(storageWakes(p), plan.broken...)
	}
	return &Check{Wakes: storageWakes(p), Test: func(n *model.Node, why *Reasons) bool {
		_, fits := plan.on(n, why)
		return fits
	}}
}

// Bindings returns what a pod's unbound claims get on a node that passes VolumeBinding.
func Bindings(c *model.Cluster, p *model.Pod, n *model.Node) []model.Binding {
	if len(p.Claims) == 0 {
		return nil
	}
	bindings, _ := planVolumes(&c.Storage, p).on(n, nil)
	return bindings
}

// Bound reports whether the binder has finished with a claim.
func Bound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnBindCompleted)
}

func planVolumes(s *model.Storage, p *model.Pod) *volumePlan {
	plan := &volumePlan{}
	for _, name := range p.Claims {
		if cause, detail := plan.add(s, p, name); cause != "" {
			plan.broken = append(plan.broken, Reason{Cause: cause, Subject: Claim(name), Detail: Says("claim %q %s", name, detail)})
		}
	}
	// Small claims choose first, so that they do not take the volumes that large ones need.
	slices.SortStableFunc(plan.delayed, func(a, b *delayedClaim) int {
		return a.claim.Spec.Resources.Requests.Storage().Cmp(*b.claim.Spec.Resources.Requests.Storage())
	})
	return plan
}

// add files one claim, or says why no node will do.
func (plan *volumePlan) add(s *model.Storage, p *model.Pod, name string) (cause, detail string) {
	claim := s.Claim(p, name)
	about := func(fate string) string { return fmt.Sprintf("persistentvolumeclaim %q %s", name, fate) }
	switch {
	case claim == nil:
		return about("not found"), "does not exist"
	case claim.DeletionTimestamp != nil:
		return about("is being deleted"), "is being deleted"
	case claim.Status.Phase == corev1.ClaimLost, Bound(claim) && s.Volumes[claim.Spec.VolumeName] == nil:
		return about("bound to non-existent persistentvolume"), fmt.Sprintf("has lost its volume %q", claim.Spec.VolumeName)
	case foreign(p.Object, claim):
		return about("was not created for the pod"), "has the name of an ephemeral volume, but another owner"
	case Bound(claim):
		plan.bound = append(plan.bound, model.Binding{Claim: claim, Volume: s.Volumes[claim.Spec.VolumeName]})
		return "", ""
	}
	const immediate = "pod has unbound immediate PersistentVolumeClaims"
	className := storagehelpers.GetPersistentVolumeClaimClass(claim)
	class := s.Classes[className]
	switch {
	case claim.Spec.VolumeName != "":
		return immediate, fmt.Sprintf("is not yet bound to its volume %q", claim.Spec.VolumeName)
	case className == "" && class == nil:
		return immediate, "is not bound, and has no storage class"
	case class == nil:
		return immediate, fmt.Sprintf("is not bound, and its storage class %q does not exist", className)
	case ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer:
		return immediate, fmt.Sprintf("waits for a volume of class %q", className)
	}
	plan.delayed = append(plan.delayed, newDelayedClaim(s, claim, class))
	return "", ""
}

func foreign(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Ephemeral != nil && ephemeral.VolumeClaimName(pod, &v) == claim.Name && ephemeral.VolumeIsForPod(pod, claim) != nil
	})
}

func newDelayedClaim(s *model.Storage, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *delayedClaim {
	d := &delayedClaim{claim: claim, class: class, selected: claim.Annotations[storagehelpers.AnnSelectedNode]}
	promise, promised := s.Promised(model.Key{Namespace: claim.Namespace, Name: claim.Name})
	if promised && promise.Volume != nil {
		d.volumes, d.class = []*corev1.PersistentVolume{promise.Volume}, withoutProvisioner(class)
		return d
	}
	if d.selected = cmp.Or(d.selected, promise.Node); d.selected != "" {
		return d
	}
	for _, name := range slices.Sorted(maps.Keys(s.Unbound[class.Name])) {
		v := s.Volumes[name]
		if s.Spoken(name) || !storagehelpers.CheckAccessModes(claim, v) {
			continue
		}
		if match, _ := storagehelpers.FindMatchingVolume(claim, []*corev1.PersistentVolume{v}, nil, nil, false, true); match == nil {
			continue
		}
		if v.Spec.ClaimRef != nil {
			d.volumes, d.class = []*corev1.PersistentVolume{v}, withoutProvisioner(class)
			return d
		}
		d.volumes = append(d.volumes, v)
	}
	slices.SortStableFunc(d.volumes, func(a, b *corev1.PersistentVolume) int {
		return a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage())
	})
	if driver := s.Drivers[class.Provisioner]; driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false) {
		d.room = []labels.Selector{}
		for _, capacity := range s.Capacities {
			most := cmp.Or(capacity.MaximumVolumeSize, capacity.Capacity)
			if capacity.StorageClassName == class.Name && most != nil && most.Cmp(*claim.Spec.Resources.Requests.Storage()) >= 0 {
				d.room = append(d.room, model.Selector(capacity.NodeTopology))
			}
		}
	}
	return d
}

// withoutProvisioner is the class of a claim whose volume is already set aside.
func withoutProvisioner(class *storagev1.StorageClass) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: class.Name}, Provisioner: storagehelpers.NotSupportedProvisioner}
}

// on returns the bindings that the unbound claims get on a node.
func (plan *volumePlan) on(n *model.Node, why *Reasons) (bindings []model.Binding, fits bool) {
	fits = true
	for _, b := range plan.bound {
		if storagehelpers.CheckNodeAffinity(b.Volume, n.Object.Labels) != nil {
			fits = why.Add(Reason{Cause: "node(s) didn't match PersistentVolume's node affinity", Firm: true, Subject: Claim(b.Claim.Name), Detail: func() string {
				return fmt.Sprintf("the volume of claim %q %s", b.Claim.Name, unmetTerms(b.Volume.Spec.NodeAffinity.Required, n.Object))
			}})
		}
	}
	for _, d := range plan.delayed {
		b := model.Binding{Claim: d.claim, Node: n.Name}
		for _, v := range d.volumes {
			taken := slices.ContainsFunc(bindings, func(b model.Binding) bool { return b.Volume == v })
			if !taken && storagehelpers.CheckNodeAffinity(v, n.Object.Labels) == nil {
				b.Volume = v
				break
			}
		}
		if b.Volume != nil || d.canProvision(n, why) {
			bindings = append(bindings, b)
		} else {
			fits = false
		}
	}
	return bindings, fits
}

func (d *delayedClaim) canProvision(n *model.Node, why *Reasons) bool {
	cause, detail := "node(s) didn't find available persistent volumes to bind", ""
	nodeLabels := labels.Set(n.Object.Labels)
	allows := func(term corev1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, func(r corev1.TopologySelectorLabelRequirement) bool {
			return !nodeLabels.Has(r.Key) || !slices.Contains(r.Values, nodeLabels[r.Key])
		})
	}
	switch {
	case d.selected != "" && d.selected != n.Name:
		detail = "its volume is being made for node " + d.selected
	case d.class.Provisioner == "" || d.class.Provisioner == storagehelpers.NotSupportedProvisioner:
		detail = "no free volume on the node fits, and none can be made"
	case len(d.class.AllowedTopologies) > 0 && !slices.ContainsFunc(d.class.AllowedTopologies, allows):
		detail = "the node is outside the class's allowedTopologies"
	case d.room != nil && !slices.ContainsFunc(d.room, func(s labels.Selector) bool { return s.Matches(nodeLabels) }):
		cause, detail = "node(s) did not have enough free storage", "the driver reports too little capacity for the node"
	default:
		return true
	}
	return why.Add(Reason{Cause: cause, Firm: true, Subject: Claim(d.claim.Name), Detail: func() string {
		return fmt.Sprintf("claim %q needs %s of class %q: %s", d.claim.Name, d.claim.Spec.Resources.Requests.Storage().DeepCopy().ToUnstructured(), d.class.Name, detail)
	}})
}
