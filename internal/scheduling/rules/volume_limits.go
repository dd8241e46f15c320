package rules

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/proa-run/proa/internal/scheduling/model"
)

// zoneLabels are those by which older volumes say where they are, each with its newer name.
var zoneLabels = [...][2]string{
	{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone}, {corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone}, {corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
}

func volumeOf(s *model.Storage, p *model.Pod, claimName string) *corev1.PersistentVolume {
	if claim := s.Claim(p, claimName); claim != nil {
		return s.Volumes[claim.Spec.VolumeName]
	}
	return nil
}

// VolumeZone keeps a pod in the zone and region that its volumes are labelled with.
func VolumeZone(c *model.Cluster, p *model.Pod) *Check {
	type place struct {
		claim  string
		keys   [2]string
		values []string
	}
	var places []place
	for _, name := range p.Claims {
		if v := volumeOf(&c.Storage, p, name); v != nil {
			for _, keys := range zoneLabels {
				if value := v.Labels[keys[0]]; value != "" {
					places = append(places, place{name, keys, strings.Split(value, "__")})
				}
			}
		}
	}
	if len(places) == 0 {
		return nil
	}
	return &Check{Wakes: storageWakes(p), Test: func(n *model.Node, why *Reasons) bool {
		// A cluster of one zone need not label its nodes.
		zoned := false
		for _, keys := range zoneLabels {
			_, has := n.Object.Labels[keys[0]]
			zoned = zoned || has
		}
		fits := true
		for _, place := range places {
			value, has := n.Object.Labels[place.keys[0]]
			if !has {
				value = n.Object.Labels[place.keys[1]]
			}
			if zoned && !slices.Contains(place.values, value) {
				fits = why.Add(Reason{Cause: "node(s) had no available volume zone", Firm: true, Subject: Claim(place.claim),
					Detail: Says("the volume of claim %q is in %s, the node in %q", place.claim, strings.Join(place.values, " or "), value)})
			}
		}
		return fits
	}}
}

// attachable is a volume that takes one of a driver's places on a node.
type attachable struct{ driver, handle string }

func addAttachables(s *model.Storage, p *model.Pod, to map[attachable]bool) {
	for _, name := range p.Claims {
		claim := s.Claim(p, name)
		if claim == nil {
			continue
		}
		if v := s.Volumes[claim.Spec.VolumeName]; v != nil && v.Spec.CSI != nil {
			to[attachable{v.Spec.CSI.Driver, v.Spec.CSI.VolumeHandle}] = true
		} else if class := s.Classes[storagehelpers.GetPersistentVolumeClaimClass(claim)]; v == nil && class != nil {
			to[attachable{class.Provisioner, "claim " + claim.Namespace + "/" + claim.Name}] = true
		}
	}
}

// VolumeLimits keeps a node within the number of volumes that each CSI driver can attach to it.
func VolumeLimits(c *model.Cluster, p *model.Pod) *Check {
	if len(p.Claims) == 0 {
		return nil
	}
	s, wanted := &c.Storage, map[attachable]bool{}
	if addAttachables(s, p, wanted); len(wanted) == 0 {
		return nil
	}
	wakes := storageWakes(p)
	wakes[model.PodLeft] = func(change model.Change) bool { return len(change.Pod.Claims) > 0 }
	return &Check{Wakes: wakes, Test: func(n *model.Node, why *Reasons) bool {
		csi := s.CSINodes[n.Name]
		if csi == nil {
			return true
		}
		attached := map[attachable]bool{}
		for _, resident := range n.Pods {
			addAttachables(s, resident, attached)
		}
		for _, attachment := range s.Attachments[n.Name] {
			if name := attachment.Spec.Source.PersistentVolumeName; name != nil && s.Volumes[*name] != nil && s.Volumes[*name].Spec.CSI != nil {
				attached[attachable{attachment.Spec.Attacher, s.Volumes[*name].Spec.CSI.VolumeHandle}] = true
			}
		}
		fits := true
		for _, driver := range csi.Spec.Drivers {
			if driver.Allocatable == nil || driver.Allocatable.Count == nil {
				continue
			}
			var has, needs int32
			for v := range attached {
				has += one(v.driver == driver.Name)
			}
			for v := range wanted {
				needs += one(v.driver == driver.Name && !attached[v])
			}
			if most := *driver.Allocatable.Count; needs > 0 && has+needs > most {
				fits = why.Add(Reason{Cause: "node(s) exceed max volume count", Gap: int64(has + needs - most),
					Detail: Says("needs %s of %s, and %d of %d are attached", Plural(needs, "more volume"), driver.Name, has, most)})
			}
		}
		return fits
	}}
}

// VolumeRestrictions keeps a ReadWriteOncePod claim to one pod, and a disk from being written twice.
func VolumeRestrictions(c *model.Cluster, p *model.Pod) *Check {
	var exclusive []string
	for _, name := range p.Claims {
		if claim := c.Storage.Claim(p, name); claim != nil && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
			exclusive = append(exclusive, name)
		}
	}
	disks := disksOf(p.Object)
	if len(exclusive)+len(disks) == 0 {
		return nil
	}
	wakes := storageWakes(p)
	wakes[model.PodLeft] = func(change model.Change) bool { return len(change.Pod.Claims)+len(disksOf(change.Pod.Object)) > 0 }
	return &Check{Wakes: wakes, Test: func(n *model.Node, why *Reasons) bool {
		fits := true
		for _, name := range exclusive {
			users := c.Storage.Users[model.Key{Namespace: p.Object.Namespace, Name: name}]
			uses := func(other *model.Pod) int32 {
				return one(other.Object.Namespace == p.Object.Namespace && slices.Contains(other.Claims, name))
			}
			if int32(len(users))+n.Shift(uses) > 0 {
				fits = why.Add(Reason{Cause: "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod",
					Subject: Claim(name), Detail: func() string {
						for user := range maps.Keys(users) {
							return "claim " + name + " is ReadWriteOncePod, and " + user.Key().String() + " uses it"
						}
						return "claim " + name + " is ReadWriteOncePod, and is held for another pod"
					}})
			}
		}
		return testDisks(disks, n, why) && fits
	}}
}

// disk is a block device that a pod names without a claim.
type disk struct {
	id        string
	shareable bool
}

func disksOf(pod *corev1.Pod) (disks []disk) {
	for i := range pod.Spec.Volumes {
		switch v := &pod.Spec.Volumes[i]; {
		case v.GCEPersistentDisk != nil:
			disks = append(disks, disk{"GCE disk " + v.GCEPersistentDisk.PDName, v.GCEPersistentDisk.ReadOnly})
		case v.AWSElasticBlockStore != nil:
			disks = append(disks, disk{"EBS volume " + v.AWSElasticBlockStore.VolumeID, false})
		case v.ISCSI != nil:
			disks = append(disks, disk{"iSCSI target " + v.ISCSI.IQN, v.ISCSI.ReadOnly})
		case v.RBD != nil:
			for _, monitor := range v.RBD.CephMonitors {
				disks = append(disks, disk{"RBD image " + v.RBD.RBDPool + "/" + v.RBD.RBDImage + " at " + monitor, v.RBD.ReadOnly})
			}
		}
	}
	return disks
}

func testDisks(disks []disk, n *model.Node, why *Reasons) bool {
	fits := true
	for _, wanted := range disks {
		for _, resident := range n.Pods {
			if slices.ContainsFunc(disksOf(resident.Object), func(d disk) bool { return d.id == wanted.id && (!d.shareable || !wanted.shareable) }) {
				fits = why.Add(Reason{Cause: "node(s) had no available disk", Detail: Says("%s is in use by %s", wanted.id, resident.Key())})
			}
		}
	}
	return fits
}
