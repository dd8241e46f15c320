package codec

import (
	"regexp"
	"strconv"
	"strings"

	yamltree "go.yaml.in/yaml/v3"
)

// fieldPath finds what may be a field in an error, as in spec.containers[0].image or unknown field "colour".
var fieldPath = regexp.MustCompile(`\b[a-z]\w*(?:\.[\w-]+|\[[^\]]*\])+|field "[\w-]+"|\b[a-z]\w*:`)

// lineOf returns the line of a document, from 1, that an error about the object at a path most likely means.
func lineOf(text []byte, at []string, err error) int {
	var root yamltree.Node
	if yamltree.Unmarshal(text, &root) != nil || len(root.Content) == 0 {
		return 1
	}
	object, line, _ := descend(root.Content[0], at)
	deepest := 0
	for _, path := range fieldPath.FindAllString(err.Error(), 20) {
		var steps []string
		for i, part := range strings.FieldsFunc(strings.Trim(strings.TrimPrefix(path, "field "), `":`), func(r rune) bool { return r == '[' || r == ']' }) {
			if i == 0 || part[0] == '.' {
				steps = append(steps, strings.Split(strings.TrimPrefix(part, "."), ".")...)
			} else {
				steps = append(steps, part)
			}
		}
		if _, found, depth := descend(object, steps); depth > deepest {
			line, deepest = found, depth
		}
	}
	return line
}

// descend follows keys and indexes as far as they exist. A list whose index is not given stands for its first item.
func descend(node *yamltree.Node, steps []string) (_ *yamltree.Node, line, depth int) {
	line = node.Line
	for _, step := range steps {
		if i, err := strconv.Atoi(step); node.Kind == yamltree.SequenceNode && err == nil && 0 <= i && i < len(node.Content) {
			node, line, depth = node.Content[i], node.Content[i].Line, depth+1
			continue
		}
		if node.Kind == yamltree.SequenceNode && len(node.Content) > 0 {
			node = node.Content[0]
		}
		i := 0
		for i+1 < len(node.Content) && node.Content[i].Value != step {
			i += 2
		}
		if node.Kind != yamltree.MappingNode || i+1 >= len(node.Content) {
			break
		}
		node, line, depth = node.Content[i+1], node.Content[i].Line, depth+1
	}
	return node, line, depth
}
