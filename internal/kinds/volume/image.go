package volume

import (
	"regexp"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/kinds/check"
)

// latestImage matches the well-formed references that mean the tag "latest".
var latestImage = sync.OnceValue(func() *regexp.Regexp {
	const (
		label     = `[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`
		registry  = `(` + label + `(\.` + label + `)*|\[[a-fA-F0-9:]+\])(:[0-9]+)?`
		component = `[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*`
		digest    = `@sha(256|384|512):[a-f0-9]{64,}`
	)
	return regexp.MustCompile(`^(` + registry + `/)?` + component + `(/` + component + `)*(:latest(` + digest + `)?)?$`)
})

// DefaultPullPolicy returns how an image is pulled if nothing is said: every time if the
// reference means the tag "latest", and otherwise once.
func DefaultPullPolicy(reference string) corev1.PullPolicy {
	const maxName = 255
	name, _, _ := strings.Cut(reference, "@")
	name = strings.TrimSuffix(name, ":latest")
	otherTag := strings.LastIndex(name, ":") > strings.LastIndex(name, "/")
	imageID := len(reference) == 64 && strings.Trim(reference, "0123456789abcdef") == ""
	if otherTag || imageID || len(name) > maxName || !latestImage().MatchString(reference) {
		return corev1.PullIfNotPresent
	}
	return corev1.PullAlways
}

// PullPolicy checks when an image is pulled.
func PullPolicy(at check.Field, policy corev1.PullPolicy) {
	check.RequiredEnum(at, policy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
}
