// Package pullsecret finds the credentials for an image in a pod's pull secrets.
package pullsecret

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

type login struct{ Username, Password, Auth, IdentityToken, RegistryToken string }

// For returns the credentials in a Secret that are meant for an image, the most particular first.
// Its error never quotes the Secret.
func For(image string, secret *corev1.Secret) ([]*cri.AuthConfig, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return nil, err
	}
	var config struct{ Auths map[string]login }
	switch secret.Type {
	case corev1.SecretTypeDockerConfigJson:
		err = json.Unmarshal(secret.Data[corev1.DockerConfigJsonKey], &config)
	case corev1.SecretTypeDockercfg:
		err = json.Unmarshal(secret.Data[corev1.DockerConfigKey], &config.Auths)
	default:
		return nil, fmt.Errorf("its type is %s, not %s", secret.Type, corev1.SecretTypeDockerConfigJson)
	}
	if err != nil {
		return nil, errors.New("it is not in the form of Docker's config.json")
	}
	var found []*cri.AuthConfig
	longestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(config.Auths), longestFirst) {
		if l := config.Auths[key]; covers(key, named) {
			found = append(found, &cri.AuthConfig{Username: l.Username, Password: l.Password, Auth: l.Auth, IdentityToken: l.IdentityToken, RegistryToken: l.RegistryToken})
		}
	}
	return found, nil
}

// covers reports whether a key of a Docker configuration applies to an image. A * stands for one
// part of a host's name. The port must be the same, and a path must lead to the image's.
func covers(key string, image reference.Named) bool {
	host, prefix, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://")+"/", "/")
	prefix = strings.TrimPrefix(strings.TrimPrefix(prefix, "v1/"), "v2/")
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		host = "docker.io"
	}
	parts := strings.NewReplacer(".", "/", ":", "/:", "[", `\[`)
	matches, _ := path.Match(parts.Replace(host), strings.ReplaceAll(parts.Replace(reference.Domain(image)), `\`, ""))
	return matches && strings.HasPrefix(reference.Path(image)+"/", strings.TrimPrefix(strings.Trim(prefix, "/")+"/", "/"))
}
