package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/runtime"
)

// every stands in a path for each item of a list.
const every = "[]"

// path is field names and [every], as in spec.ports[].name.
type path []string

func parsePath(text string) (p path, err error) {
	for part := range strings.SplitSeq(text, ".") {
		name, isList := strings.CutSuffix(part, every)
		if name == "" || strings.ContainsAny(name, "[]") {
			return nil, errors.New("it must be a path such as spec.replicas or spec.ports[].name")
		}
		if p = append(p, name); isList {
			p = append(p, every)
		}
	}
	if slices.Contains([]string{"apiVersion", "kind", "metadata"}, p[0]) || p[len(p)-1] == every {
		return nil, errors.New("it must end in a field, outside the type and the metadata")
	}
	return p, nil
}

func (p path) String() string { return strings.ReplaceAll(strings.Join(p, "."), "."+every, every) }

func (p path) lists() (n int) {
	for _, part := range p {
		if part == every {
			n++
		}
	}
	return n
}

// in returns the schema of the field, which is empty where a schema keeps unknown fields.
func (p path) in(s *schema.Structural) (*schema.Structural, error) {
	for i, part := range p {
		inner, declared := s.Properties[part]
		switch {
		case part == every && s.Items != nil:
			s = s.Items
		case declared:
			s = &inner
		case part != every && s.AdditionalProperties != nil && s.AdditionalProperties.Structural != nil:
			s = s.AdditionalProperties.Structural
		case s.XPreserveUnknownFields:
			return &schema.Structural{}, nil
		default:
			return nil, fmt.Errorf("has no field %s", p[:i+1])
		}
	}
	return s, nil
}

// each visits the values at the path, with their places in its lists.
func (p path) each(value any, indexes []int, visit func(indexes []int, value any)) {
	if len(p) == 0 {
		visit(indexes, value)
	} else if list, ok := value.([]any); ok && p[0] == every {
		for i, item := range list {
			p[1:].each(item, append(indexes, i), visit)
		}
	} else if object, ok := value.(map[string]any); ok {
		if inner, has := object[p[0]]; has {
			p[1:].each(inner, indexes, visit)
		}
	}
}

// remove takes the field away, and reports whether that has emptied an object, which then goes too.
func (p path) remove(value any) (emptied bool) {
	if list, ok := value.([]any); ok && p[0] == every {
		for _, item := range list {
			p[1:].remove(item)
		}
		return false
	}
	object, _ := value.(map[string]any)
	inner, has := object[p[0]]
	if !has || len(p) > 1 && !p[1:].remove(inner) {
		return false
	}
	delete(object, p[0])
	return len(object) == 0
}

// set returns parent with the value at the path. It makes the objects on the way, and the items that
// indexes name. Without indexes, it sets the field in every item that there is.
func (p path) set(parent any, indexes []int, value any, replace bool) any {
	if len(p) == 0 {
		if replace || parent == nil {
			return runtime.DeepCopyJSONValue(value)
		}
		return parent
	}
	if p[0] == every {
		list, _ := parent.([]any)
		if len(indexes) == 0 {
			for i := range list {
				list[i] = p[1:].set(list[i], nil, value, replace)
			}
			return parent
		}
		for len(list) <= indexes[0] {
			list = append(list, map[string]any{})
		}
		list[indexes[0]] = p[1:].set(list[indexes[0]], indexes[1:], value, replace)
		return list
	}
	object, isObject := parent.(map[string]any)
	inner := p[1:].set(object[p[0]], indexes, value, replace)
	if inner == nil && len(p) > 1 {
		return parent
	}
	if !isObject {
		object = map[string]any{}
	}
	object[p[0]] = inner
	return object
}
