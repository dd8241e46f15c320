package registry

import (
	"encoding/json"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/registry/tracking"
)

// shortcut tracks the fields of an endpoint's ordinary writes without the field manager.
type shortcut struct {
	*tracking.Tracker
	// empty is the JSON that a new object is compared with.
	empty []byte
}

func (e *Endpoint) newShortcut() *shortcut {
	if e.Subresource != "" && e.Subresource != "status" {
		return nil
	}
	empty := e.orEmpty(nil)
	typed, err := e.types().ObjectToTyped(empty)
	if err != nil {
		return nil
	}
	text, err := json.Marshal(empty)
	if err != nil {
		return nil
	}
	return &shortcut{tracking.New(typed.Schema(), typed.TypeRef(), e.Body.GroupVersion().String(), e.Subresource, e.unownable()), text}
}

// trackPlainly returns obj's new managedFields, unless the write needs the field manager.
func (e *Endpoint) trackPlainly(req *Request, obj, live Object) (entries []metav1.ManagedFieldsEntry, ok bool) {
	s := e.shortcut()
	if s == nil {
		return nil, false
	}
	before, err := s.empty, error(nil)
	if live != nil {
		entries = live.GetManagedFields()
		before, err = e.jsonOf(live)
	}
	stated := obj.GetManagedFields()
	rewrites := e.Subresource == "" && stated != nil && !reflect.DeepEqual(stated, entries)
	if untracked := live != nil && len(entries) == 0; err != nil || rewrites || untracked {
		return nil, false
	}
	name := obj.GetName()
	if obj.SetManagedFields(nil); live == nil {
		obj.SetName("") // nobody owns it, and without it replicas are alike
	}
	after, err := json.Marshal(obj)
	obj.SetName(name)
	if obj.SetManagedFields(stated); err != nil {
		return nil, false
	}
	return s.Update(entries, string(before), string(after), req.Manager, metav1.Now().Rfc3339Copy())
}
