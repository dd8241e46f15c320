package volumes

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

func newVolume(name, size string, modes ...corev1.PersistentVolumeAccessMode) *volume {
	return &volume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: corev1.ResourceList{"storage": resource.MustParse(size)}, AccessModes: modes, PersistentVolumeReclaimPolicy: "Retain",
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
	}
}

func newClaim() *claim {
	c := &claim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "data", UID: "data"}}
	c.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	c.Spec.Resources.Requests = corev1.ResourceList{"storage": resource.MustParse("2Gi")}
	return c
}

func TestBestFit(t *testing.T) {
	const once, many = corev1.ReadWriteOnce, corev1.ReadWriteMany
	reserved := newVolume("reserved", "9Gi", once, many)
	reserved.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "ns", Name: "data"}
	best := []*volume{reserved, newVolume("snug", "3Gi", once), newVolume("roomy", "5Gi", once), newVolume("versatile", "2Gi", once, many)}
	unfit := []*volume{newVolume("small", "1Gi", once), newVolume("other mode", "2Gi", many)}
	for i, want := range append(best, nil) {
		candidates := slices.Concat(best[i:], unfit)
		slices.Reverse(candidates)
		if got, err := bestFit(newClaim(), candidates, false); got != want || err != nil {
			t.Errorf("choice %d: got %v and %v, want %v", i, got, err, want)
		}
	}
}

func TestAClaimThatNothingFits(t *testing.T) {
	class := func(name, provisioner string, mode storagev1.VolumeBindingMode) *storagev1.StorageClass {
		return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, VolumeBindingMode: &mode}
	}
	classes := []*storagev1.StorageClass{
		class("late", "example.com/disks", "WaitForFirstConsumer"), class("soon", "example.com/disks", "Immediate"),
		class("manual", storagehelpers.NotSupportedProvisioner, "Immediate"),
	}
	for className, want := range map[string]string{
		"": "FailedBinding", "absent": "ProvisioningFailed", "manual": "ProvisioningFailed", "late": "WaitForFirstConsumer", "soon": "ExternalProvisioning",
	} {
		c := newClaim()
		c.Spec.StorageClassName = &className
		s := planUnnamed(c, nil, classes)
		if s.claim != nil {
			s = planUnnamed(s.claim, nil, classes)
		}
		if s.event.Reason != want {
			t.Errorf("class %q: got %+v, want %s", className, s, want)
		}
	}
}

func TestAClaimIsBoundOnlyAfterItsVolume(t *testing.T) {
	c, v := newClaim(), newVolume("v", "3Gi", corev1.ReadWriteOnce)
	v = planUnnamed(c, []*volume{v}, nil).volume
	c = planUnnamed(c, []*volume{newVolume("better", "2Gi", corev1.ReadWriteOnce), v}, nil).claim
	if s := planNamed(c, v); c.Spec.VolumeName != "v" || s != (step{}) {
		t.Fatalf("the claim names %q, and plans %+v", c.Spec.VolumeName, s)
	}
	v = planVolume(v, c).volumeStatus
	c = planNamed(c, v).claimStatus
	if c.Status.Phase != corev1.ClaimBound || c.Status.Capacity.Storage().String() != "3Gi" || planNamed(c, v) != (step{}) || planVolume(v, c) != (step{}) {
		t.Errorf("not settled as bound: %+v", c.Status)
	}
	v.Spec.ClaimRef.UID = "another"
	if s := planNamed(c, v); s.event.Reason != "ClaimMisbound" || s.claimStatus.Status.Phase != corev1.ClaimLost {
		t.Errorf("after losing its volume to another claim, got %+v", s)
	}
}

func TestAVolumeWhoseClaimIsGone(t *testing.T) {
	for _, c := range []struct {
		policy      corev1.PersistentVolumeReclaimPolicy
		provisioner string
		want        corev1.PersistentVolumePhase
	}{
		{"Retain", "", "Released"}, {"Delete", "example.com/disks", "Released"},
		{"Delete", "", "Failed"}, {"Delete", "kubernetes.io/host-path", "Failed"}, {"Recycle", "", "Failed"},
	} {
		v := newVolume("v", "1Gi")
		v.Annotations = map[string]string{storagehelpers.AnnDynamicallyProvisioned: c.provisioner}
		v.Spec.ClaimRef, v.Spec.PersistentVolumeReclaimPolicy = &corev1.ObjectReference{UID: "gone"}, c.policy
		if v = planVolume(v, nil).volumeStatus; v.Status.Phase != c.want || planVolume(v, nil) != (step{}) {
			t.Errorf("%+v: got %s, or it does not settle", c, v.Status.Phase)
		}
	}
}

func TestAVolumeWhoseClaimTookAnotherIsSetFree(t *testing.T) {
	c := newClaim()
	v := bind(c, newVolume("v", "3Gi", corev1.ReadWriteOnce)).volume
	c.Spec.VolumeName = "another"
	if freed := planVolume(v, c).volume; freed.Spec.ClaimRef != nil || len(freed.Annotations) > 0 {
		t.Errorf("got %+v", freed)
	}
	v.Annotations = nil
	if ref := planVolume(v, c).volume.Spec.ClaimRef; ref.Name != c.Name || ref.UID != "" {
		t.Errorf("a user's reservation must stay, without the UID; got %+v", ref)
	}
}
