package scheduling

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/proa-run/proa/internal/client"
)

func waitingClass(provisioner string) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "late"}, Provisioner: provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
}

var gibibyte = corev1.ResourceList{"storage": resource.MustParse("1Gi")}

func claim(name string, mode corev1.PersistentVolumeAccessMode) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: meta(name), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new("late"), AccessModes: []corev1.PersistentVolumeAccessMode{mode}, Resources: corev1.VolumeResourceRequirements{Requests: gibibyte},
	}}
}

func volume(name, node string, mode corev1.PersistentVolumeAccessMode) *corev1.PersistentVolume {
	v := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		StorageClassName: "late", Capacity: gibibyte, AccessModes: []corev1.PersistentVolumeAccessMode{mode},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disks.example.com", VolumeHandle: name}},
	}}
	if node != "" {
		v.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
			{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: "In", Values: []string{node}}}},
		}}}
	}
	return v
}

func using(claim string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}}
	}
}

func TestAClaimWaitsForItsFirstConsumer(t *testing.T) {
	s := start(t, patient, waitingClass(storagehelpers.NotSupportedProvisioner), node("a", "8"), node("b", "2"), volume("on-b", "b", corev1.ReadWriteOncePod), pod("first", "1", using("one")))
	s.waits("first", `persistentvolumeclaim "one" not found`)
	s.create(claim("one", corev1.ReadWriteOncePod))
	s.lands("first", "b")
	if got := must(client.For[*corev1.PersistentVolumeClaim](s.client).Fetch(t.Context(), key("one"))); got.Spec.VolumeName != "on-b" {
		t.Errorf("the pod was bound before its claim: %v", got.Spec)
	}
	s.create(claim("two", corev1.ReadWriteOncePod), pod("second", "1", using("two")), pod("rival", "1", using("one")))
	s.waits("second", "didn't find available persistent volumes")
	s.waits("rival", "ReadWriteOncePod")
	s.create(volume("on-a", "a", corev1.ReadWriteOncePod))
	s.lands("second", "a")
	s.remove("first")
	s.lands("rival", "b")
}

func TestAProvisionerIsToldTheNodeAndMayRefuseIt(t *testing.T) {
	s := start(t, "", waitingClass("disks.example.com"), node("a", "1"), claim("data", corev1.ReadWriteOnce), pod("user", "1", using("data")))
	selected := func() bool {
		return must(client.For[*corev1.PersistentVolumeClaim](s.client).Fetch(t.Context(), key("data"))).Annotations[storagehelpers.AnnSelectedNode] == "a"
	}
	s.eventually("the claim names the node", selected)
	change(s, key("data"), "", func(c *corev1.PersistentVolumeClaim) { delete(c.Annotations, storagehelpers.AnnSelectedNode) })
	s.tells("user", "FailedScheduling", "the provisioner makes no volume")
	s.eventually("the claim names the node again", func() bool { s.clock.Advance(time.Second); return selected() })
	made := volume("made", "a", corev1.ReadWriteOnce)
	made.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "default", Name: "data"}
	s.create(made)
	s.lands("user", "a")
}

func TestAttachLimitsAndZonesHold(t *testing.T) {
	zoned := func(zone string) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Labels[corev1.LabelTopologyZone] = zone }
	}
	s := start(t, patient, node("a", "1", zoned("east")), node("b", "64", zoned("west")), &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: "a"},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: "disks.example.com", NodeID: "a", Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(1))}}}},
	})
	for _, name := range []string{"one", "two"} {
		v := volume(name, "", corev1.ReadWriteOnce)
		v.Labels = map[string]string{corev1.LabelTopologyZone: "east"}
		s.create(v, claim(name, corev1.ReadWriteOnce))
	}
	s.create(pod("first", "100m", using("one")))
	s.lands("first", "a")
	s.create(pod("second", "100m", using("two")))
	s.waits("second", "1 node(s) exceed max volume count, 1 node(s) had no available volume zone")
	s.remove("first")
	s.lands("second", "a")
}
