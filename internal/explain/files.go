package explain

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/codec"
	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/builtin"
)

// builtIn is asked only for names, defaults and validation, so it needs no ranges.
var builtIn = sync.OnceValue(func() []*kinds.Kind { return builtin.Kinds(builtin.Ranges{}) })

func kindOf(obj schema.ObjectKind) *kinds.Kind {
	if i := slices.IndexFunc(builtIn(), func(k *kinds.Kind) bool { return k.GroupVersionKind() == obj.GroupVersionKind() }); i >= 0 {
		return builtIn()[i]
	}
	return nil
}

func (s *Snapshot) readPath(path string) (objects []client.Object, err error) {
	err = codec.EachDocument(path, func(document []byte) (err error) {
		objects, err = s.decode(document, objects)
		return err
	})
	return objects, err
}

// decode appends a document's object as the API would store it.
func (s *Snapshot) decode(document []byte, objects []client.Object) (_ []client.Object, err error) {
	var head metav1.TypeMeta
	if json.Unmarshal(document, &head) != nil || head.Kind == "" || head.APIVersion == "" {
		return nil, errors.New("it is no object with an apiVersion and a kind")
	}
	kind := kindOf(&head)
	if kind == nil {
		s.gap(fmt.Sprintf("the %s (%s) in your files, and any pods that come of it", head.Kind, head.APIVersion))
		return objects, nil
	}
	obj := kind.New()
	oddities, err := codec.Decode(codec.JSON, document, obj)
	if err = errors.Join(append(oddities, err)...); err != nil {
		return nil, err
	}
	if kind.Namespaced {
		obj.SetNamespace(cmp.Or(obj.GetNamespace(), s.namespace))
	}
	if obj.GetName() == "" && obj.GetGenerateName() == "" && kind.Kind != "Node" {
		return nil, fmt.Errorf("the %s has no name", kind.Kind)
	}
	obj.SetUID(uuid.NewUUID())
	obj.SetName(cmp.Or(obj.GetName(), obj.GetGenerateName()+string(obj.GetUID()[:5])))
	if kind.Default(obj); workloadOf(obj) != nil {
		checked := obj.DeepCopyObject().(client.Object)
		kind.Prepare(checked, nil)
		if wrong := kind.Validate(checked, nil); len(wrong) > 0 {
			return nil, fmt.Errorf("%s %q is invalid: %w", kind.Kind, obj.GetName(), wrong.ToAggregate())
		}
	}
	return append(objects, obj), nil
}
