package revision

import (
	"crypto/sha256"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

func template(args ...string) *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Spec: corev1.PodSpec{
			Containers:      []corev1.Container{{Name: "web", Image: "web:1", Args: args}},
			SecurityContext: &corev1.PodSecurityContext{},
		},
	}
}

// Stored objects are named by these hashes. If this test fails, fix the code.
func TestHashCoversOnlyWhatIsSet(t *testing.T) {
	const text = `{"metadata":{"labels":{"app":"web"}},"spec":{"containers":[{"args":["a","","b"],"image":"web:1","name":"web"}]}}7`
	var want strings.Builder
	sum := sha256.Sum256([]byte(text))
	for _, b := range sum[:10] {
		want.WriteByte("bcdfghjklmnpqrstvwxz2456789"[b%27])
	}
	if got := Hash(template("a", "", "b"), 7); got != want.String() {
		t.Errorf("got %s, want %s", got, want.String())
	}
}

func TestHashTellsAZeroFromNothing(t *testing.T) {
	root := template()
	root.Spec.SecurityContext.RunAsUser = ptr.To[int64](0)
	if Hash(root, 0) == Hash(template(), 0) {
		t.Error("runAsUser: 0 does not change the hash")
	}
}

func TestNameStaysValid(t *testing.T) {
	for _, owner := range []string{"web", strings.Repeat("a", 253), strings.Repeat("a", 241) + ".bcd"} {
		name := Name(owner, Hash(template(), 0), 253)
		if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
			t.Errorf("%s: %v", name, problems)
		}
	}
}
