package pullsecret

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestCredentialsGoOnlyWhereTheyAreMeantTo(t *testing.T) {
	for _, c := range []struct {
		key, image string
		want       bool
	}{
		{"https://index.docker.io/v1/", "nginx", true}, {"docker.io", "team/app:1", true}, {"docker.io", "example.com/app", false},
		{"*.example.com", "eu.example.com/app", true}, {"*.example.com", "a.b.example.com/app", false}, {"*.example.com", "example.com/app", false},
		{"example.com:5000", "example.com:5000/app", true}, {"example.com", "example.com:5000/app", false}, {"example.*", "example.com:5000/app", false},
		{"example.com/team/", "example.com/team/app", true}, {"example.com/team", "example.com/team2/app", false},
		{"example.com", "example.com.test/app", false}, {"[::1]:5000", "[::1]:5000/app", true},
	} {
		found, err := For(c.image, &corev1.Secret{Type: corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{
			corev1.DockerConfigJsonKey: fmt.Appendf(nil, `{"auths":{%q:{"username":"u","password":"p"}}}`, c.key),
		}})
		if err != nil || (len(found) == 1 && found[0].Password == "p") != c.want {
			t.Errorf("%s for %s: got %v, %v", c.key, c.image, found, err)
		}
	}
}
