package healing_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	oneWriter   = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	oneGibibyte = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
)

func newClaim(name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: named(name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: slices.Clone(oneWriter), Resources: corev1.VolumeResourceRequirements{Requests: oneGibibyte.DeepCopy()},
	}}
}

func TestANewVolumeCostsNoWriteForTheClaimsThatGoOnWaiting(t *testing.T) {
	const claims = 20
	w := start(t, 0)
	for i := range claims {
		create(w, newClaim(fmt.Sprint("data-", i)))
	}
	for i := range claims {
		create(w, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("disk-", i)}, Spec: corev1.PersistentVolumeSpec{
			AccessModes: slices.Clone(oneWriter), Capacity: oneGibibyte.DeepCopy(),
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disks.example.com", VolumeHandle: fmt.Sprint(i)}},
		}})
		w.await("one more claim is bound", func() bool {
			return count(w, func(c *corev1.PersistentVolumeClaim) bool { return c.Status.Phase == corev1.ClaimBound }) == i+1
		})
	}
	var told int32
	for _, event := range all[*corev1.Event](w) {
		if event.Reason == "FailedBinding" {
			told += event.Count
		}
	}
	if told == 0 || told > 2*claims {
		t.Errorf("%d claims were told %d times that they wait", claims, told)
	}
}
