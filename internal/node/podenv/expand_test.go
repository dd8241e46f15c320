package podenv

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestExpand(t *testing.T) {
	values := map[string]string{"A": "a", "REF": "$(A)", "EMPTY": ""}
	for text, want := range map[string]string{
		"$(A)": "a", "<$(A)$(A)>": "<aa>", "$(EMPTY)": "", "$(REF)": "$(A)",
		"$$(A)": "$(A)", "$$$(A)": "$a", "$$": "$", "$$$$": "$$", "$": "$", "$A": "$A", "${A}": "${A}",
		"$(B)": "$(B)", "$()": "$()", "$(A": "$(A", "$(A$$": "$(A$", "$(A$(A))": "$(A$(A))", "$x$(A)": "$xa",
	} {
		if got := Expand(text, values); got != want {
			t.Errorf("Expand(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestDownwardFields(t *testing.T) {
	d := Downward{PodIP: "10.0.0.2", Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Labels: map[string]string{"b": "2", "a": "1"}, Annotations: map[string]string{"note": "x\n\"y\""},
	}}}
	for path, want := range map[string]string{
		"status.podIP": "10.0.0.2", "metadata.labels['a']": "1", "metadata.labels['none']": "",
		"metadata.labels": "a=\"1\"\nb=\"2\"", "metadata.annotations": `note="x\n\"y\""`,
	} {
		if got, err := d.Field(path); got != want || err != nil {
			t.Errorf("Field(%q) = %q, %v; want %q", path, got, err, want)
		}
	}
	if got, err := d.Field("spec.containers"); err == nil {
		t.Errorf("an unknown field gave %q", got)
	}
}

func TestDownwardResources(t *testing.T) {
	q := resource.MustParse
	d := Downward{Allocatable: corev1.ResourceList{"memory": q("8Gi")}, Pod: &corev1.Pod{Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": q("1250m")}}}},
	}}}
	for _, c := range []struct{ resource, divisor, want string }{
		{"limits.cpu", "0", "2"}, {"limits.cpu", "1m", "1250"}, {"limits.memory", "1Mi", "8192"}, {"requests.memory", "0", "0"},
	} {
		got, err := d.Resource(&corev1.ResourceFieldSelector{Resource: c.resource, Divisor: q(c.divisor)}, "app")
		if got != c.want || err != nil {
			t.Errorf("%s / %s = %q, %v; want %q", c.resource, c.divisor, got, err, c.want)
		}
	}
}
