// Package revision names the versions of a pod template, and keeps their history as
// ControllerRevisions for the workloads that have no ReplicaSets to keep it in.
//
// A hash only names a revision. Whether two templates are the same is decided by comparing them.
package revision

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
)

const (
	hashLength = 10
	// alphabet has no vowels, so that a hash spells no word.
	alphabet = "bcdfghjklmnpqrstvwxz2456789"
)

// Hash returns a short name for a template. collisions is how often such a name was found taken.
//
// It covers the fields that are set, under their API names and in sorted order, so it stays the
// same when the Go types gain fields or reorder them. Stored names depend on it: never change it.
func Hash(template *corev1.PodTemplateSpec, collisions int32) string {
	sum := sha256.Sum256(fmt.Appendf(encode(pruned(fields(template))), "%d", collisions))
	hash := make([]byte, hashLength)
	for i := range hash {
		hash[i] = alphabet[int(sum[i])%len(alphabet)]
	}
	return string(hash)
}

// Name joins an owner's name to a suffix, and shortens the former to keep within limit.
func Name(owner, suffix string, limit int) string {
	if room := limit - len(suffix) - 1; len(owner) > room {
		owner = strings.TrimRight(owner[:room], ".")
	}
	return owner + "-" + suffix
}

// pruned removes nulls and empty objects, which is how an unset field of a struct type is spelled.
func pruned(value any) any {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, field any) bool { return pruned(field) == nil })
		if len(value) == 0 {
			return nil
		}
	case []any:
		for _, item := range value {
			pruned(item)
		}
	}
	return value
}

func fields(template *corev1.PodTemplateSpec) map[string]any {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(template)
	if err != nil {
		panic(fmt.Sprintf("a stored pod template has no JSON form: %v", err))
	}
	return fields
}

func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("a stored pod template has no JSON form: %v", err))
	}
	return data
}
