package podenv

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/node/lifecycle"
)

// shortestSecret is the least length that Redact hides. A shorter value, such as "1", would match
// by chance, and the gap would give it away.
const shortestSecret = 4

// Redact hides the values of the pod's Secrets in text that may quote the container: a probe's
// output, or a runtime's complaint about a command. More people may read Events than Secrets.
func Redact(ctx context.Context, c client.Interface, pod *corev1.Pod, text string) string {
	r := Resolver{Client: c, Downward: Downward{Pod: pod}}
	var values []string
	for _, name := range secretNames(pod) {
		data, err := r.secret(ctx, name, ptr.To(true))
		if err != nil {
			return "(withheld: the pod's Secrets could not be read to hide their values)"
		}
		for _, value := range data {
			if value = strings.TrimSpace(value); len(value) >= shortestSecret {
				values = append(values, value)
			}
		}
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) }) // one may hold another
	for _, value := range values {
		text = strings.ReplaceAll(text, value, "[secret]")
	}
	return text
}

func secretNames(pod *corev1.Pod) []string {
	var names []string
	for m := range lifecycle.Members(pod) {
		for _, source := range m.EnvFrom {
			if source.SecretRef != nil {
				names = append(names, source.SecretRef.Name)
			}
		}
		for _, v := range m.Env {
			if v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil {
				names = append(names, v.ValueFrom.SecretKeyRef.Name)
			}
		}
	}
	for _, v := range pod.Spec.Volumes {
		if v.Secret != nil {
			names = append(names, v.Secret.SecretName)
		}
		for _, source := range ptr.Deref(v.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if source.Secret != nil {
				names = append(names, source.Secret.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
