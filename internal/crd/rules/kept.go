package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"github.com/proa-run/proa/internal/crd/custom"
)

// KeptAnnotation holds, by version, what an object's present version cannot. Its form is stored data.
const KeptAnnotation = "proa.run/kept"

// kept is how a value of one version differs from what the rules would make of it again.
type kept struct {
	Fields map[string]*kept `json:"fields,omitempty"`
	Items  []keptItem       `json:"items,omitempty"`
	Length int              `json:"length,omitempty"`
	// Value replaces what the rules give, for as long as that has the hash Instead. If someone has
	// changed the field that it derives from, their change wins. Without a Value, the field is left out.
	Value   []any  `json:"value,omitempty"`
	Instead string `json:"instead,omitempty"`
}

// keptItem finds its item again by ID, also when the list has been reordered.
type keptItem struct {
	Index int    `json:"index"`
	ID    string `json:"id"`
	Kept  *kept  `json:"kept"`
}

// absent stands for a field that is not there, which null does not.
type absent struct{}

func fieldOf(object map[string]any, name string) any {
	if value, has := object[name]; has {
		return value
	}
	return absent{}
}

func hash(value any) string {
	if value == (absent{}) {
		return ""
	}
	text, _ := json.Marshal(value)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:6])
}

// identify goes by an item's name if it has one, and else by all of it.
func identify(item any) string {
	if object, ok := item.(map[string]any); ok && object["name"] != nil {
		item = object["name"]
	}
	return hash(item)
}

// difference returns what turns made into original, or nil if nothing need.
func difference(original, made any) *kept {
	if reflect.DeepEqual(original, made) {
		return nil
	}
	k := &kept{}
	was, wasObject := original.(map[string]any)
	is, isObject := made.(map[string]any)
	// Field by field, what was kept still applies when someone adds the object.
	if wasObject && (isObject || made == (absent{}) && len(was) > 0) {
		k.Fields = map[string]*kept{}
		for _, side := range []map[string]any{was, is} {
			for name := range side {
				if _, done := k.Fields[name]; !done {
					k.Fields[name] = difference(fieldOf(was, name), fieldOf(is, name))
				}
			}
		}
		maps.DeleteFunc(k.Fields, func(_ string, inner *kept) bool { return inner == nil })
		return k
	}
	before, _ := original.([]any)
	if after, _ := made.([]any); len(before) > 0 && len(before) == len(after) {
		for i := range before {
			if inner := difference(before[i], after[i]); inner != nil {
				k.Items, k.Length = append(k.Items, keptItem{i, identify(after[i]), inner}), len(before)
			}
		}
		return k
	}
	if k.Instead = hash(made); original != (absent{}) {
		k.Value = []any{original}
	}
	return k
}

// restore returns made, which it may change, with what was kept.
func (k *kept) restore(made any) any {
	switch object, isObject := made.(map[string]any); {
	case k == nil:
	case len(k.Fields) > 0 && (isObject || made == (absent{})):
		if !isObject {
			object = map[string]any{}
		}
		for name, inner := range k.Fields {
			if object[name] = inner.restore(fieldOf(object, name)); object[name] == (absent{}) {
				delete(object, name)
			}
		}
		if isObject || len(object) > 0 {
			return object
		}
	case len(k.Items) > 0:
		list, _ := made.([]any)
		k.restoreItems(list)
	case len(k.Fields) > 0 || hash(made) != k.Instead:
	case len(k.Value) == 0:
		return absent{}
	default:
		return runtime.DeepCopyJSONValue(k.Value[0])
	}
	return made
}

func (k *kept) restoreItems(list []any) {
	ids, places := make([]string, len(list)), map[string][]int{}
	for i, item := range list {
		ids[i] = identify(item)
		places[ids[i]] = append(places[ids[i]], i)
	}
	taken := map[int]*kept{}
	assign := func(items []keptItem, place func(keptItem) int) (left []keptItem) {
		for _, item := range items {
			if i := place(item); i >= 0 && i < len(list) && taken[i] == nil {
				taken[i] = item.Kept
			} else {
				left = append(left, item)
			}
		}
		return left
	}
	left := assign(k.Items, func(item keptItem) int {
		if item.Index >= 0 && item.Index < len(list) && ids[item.Index] == item.ID {
			return item.Index
		}
		return -1
	})
	left = assign(left, func(item keptItem) int {
		for ; len(places[item.ID]) > 0; places[item.ID] = places[item.ID][1:] {
			if i := places[item.ID][0]; taken[i] == nil {
				return i
			}
		}
		return -1
	})
	// What is left of a list of the same length has been edited in its place, unless names say otherwise.
	assign(left, func(item keptItem) int {
		if len(list) != k.Length || item.Index < 0 || item.Index >= len(list) {
			return -1
		}
		if object, _ := list[item.Index].(map[string]any); object["name"] != nil {
			return -1
		}
		return item.Index
	})
	for i, inner := range taken {
		if restored := inner.restore(list[i]); restored != (absent{}) {
			list[i] = restored
		}
	}
}

// wellTyped reports whether a client with the schema's types can read a value. Other constraints
// may have tightened since the value was kept, which must not lose it.
func wellTyped(value any, s *schema.Structural) bool {
	if s == nil || s.Type == "" {
		return true
	}
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			if property, declared := s.Properties[name]; declared && !wellTyped(inner, &property) ||
				!declared && s.AdditionalProperties != nil && !wellTyped(inner, s.AdditionalProperties.Structural) {
				return false
			}
		}
		return s.Type == "object"
	case []any:
		return s.Type == "array" && !slices.ContainsFunc(value, func(item any) bool { return !wellTyped(item, s.Items) })
	case string:
		return s.Type == "string"
	case bool:
		return s.Type == "boolean"
	case int64:
		return s.Type == "integer" || s.Type == "number"
	case float64:
		return s.Type == "number" || s.Type == "integer" && value == math.Trunc(value)
	}
	return true
}

// unpack takes an annotation that someone has damaged for an empty one.
func unpack(text string) map[string]*kept {
	var baggage map[string]*kept
	if kjson.UnmarshalCaseSensitivePreserveInts([]byte(text), &baggage) != nil || baggage == nil {
		return map[string]*kept{}
	}
	return baggage
}

func pack(baggage map[string]*kept, o *custom.Object) error {
	maps.DeleteFunc(baggage, func(_ string, k *kept) bool { return k == nil })
	if delete(o.Annotations, KeptAnnotation); len(baggage) == 0 {
		return nil
	}
	text, err := json.Marshal(baggage)
	if err == nil {
		metav1.SetMetaDataAnnotation(&o.ObjectMeta, KeptAnnotation, string(text))
		err = apivalidation.ValidateAnnotationsSize(o.Annotations)
	}
	if err != nil {
		return fmt.Errorf("what %s cannot hold does not fit in an annotation: %w", o.APIVersion, err)
	}
	return nil
}
