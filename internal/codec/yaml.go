package codec

import (
	"bytes"
	"encoding/json"
	"fmt"

	yamltree "go.yaml.in/yaml/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"
)

var errAliases = apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the body's YAML aliases expand to more than %d MiB", MaxBytes>>20))

func yamlToJSON(text []byte) (converted []byte, oddities []error, err error) {
	// Most clients send JSON under the name of YAML.
	if json.Valid(text) {
		return text, nil, nil
	}
	if bytes.ContainsRune(text, '&') && bytes.ContainsRune(text, '*') {
		var root yamltree.Node
		if err := yamltree.Unmarshal(text, &root); err != nil {
			return nil, nil, err
		}
		if expandedSize(&root, map[*yamltree.Node]int{}) > MaxBytes {
			return nil, nil, errAliases
		}
	}
	converted, duplicates := yaml.YAMLToJSONStrict(text)
	if duplicates == nil {
		return converted, nil, nil
	}
	converted, err = yaml.YAMLToJSON(text)
	return converted, []error{duplicates}, err
}

// expandedSize returns about how long node is with its aliases written out, or any number past
// MaxBytes. It visits each node once.
func expandedSize(node *yamltree.Node, anchors map[*yamltree.Node]int) int {
	if node.Alias != nil {
		if size, known := anchors[node.Alias]; known {
			return size
		}
		// Only an alias inside its own anchor comes before that anchor's end.
		return MaxBytes + 1
	}
	size := len(node.Value) + 1
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchors), MaxBytes+1)
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size
}
