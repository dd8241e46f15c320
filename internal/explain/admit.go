package explain

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/proa-run/proa/internal/admission"
	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/registry"
)

// shaping are the admission plugins that change where a pod can go, each with what it reads.
var shaping = map[string]string{
	"LimitRanger": "limitranges", "Priority": "priorityclasses", "RuntimeClass": "runtimeclasses",
	"DefaultStorageClass": "storageclasses", "DefaultTolerationSeconds": "",
}

// admit makes of a new pod or claim what the API would, or says why the API would refuse it.
func (s *Snapshot) admit(obj client.Object) error {
	known, _, err := scheme.Scheme.ObjectKinds(obj)
	if err != nil {
		return err
	}
	obj.GetObjectKind().SetGroupVersionKind(known[0])
	obj.SetUID(uuid.NewUUID())
	kind := kindOf(obj.GetObjectKind())
	kind.Default(obj)
	write := &registry.Write{Request: &registry.Request{Key: client.KeyOf(obj)}, Operation: registry.Create, Kind: kind, Object: obj}
	for _, plugin := range admission.Plugins(lookup{s: s}) {
		if reads, ok := shaping[plugin.Name]; ok && !s.unread[reads] {
			if err := plugin.Mutate(context.Background(), write); err != nil {
				return err
			}
		}
	}
	kind.Default(obj)
	kind.Prepare(obj, nil)
	return nil
}

// lookup lets those plugins, which only get and list, read the snapshot.
type lookup struct {
	client.Interface
	s *Snapshot
}

func (r lookup) Get(resource client.Resource, key client.Key) (client.Object, bool) {
	objects := r.s.objects[resource]
	if i := slices.IndexFunc(objects, func(obj client.Object) bool { return client.KeyOf(obj) == key }); i >= 0 {
		return objects[i], true
	}
	return nil, false
}

func (r lookup) List(resource client.Resource, q client.Query) []client.Object {
	return slices.DeleteFunc(slices.Clone(r.s.objects[resource]), func(obj client.Object) bool {
		return q.Namespace != "" && obj.GetNamespace() != q.Namespace
	})
}
