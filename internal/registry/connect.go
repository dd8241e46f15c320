package registry

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// connection is the object of a Connect. Its JSON is that of its options, which have no metadata.
type connection struct {
	metav1.PartialObjectMetadata
	options runtime.Object
}

func (c *connection) MarshalJSON() ([]byte, error) { return json.Marshal(c.options) }

// AdmitConnection asks admission whether a stream to a subresource of the endpoint's kind may open.
// The options, such as a PodExecOptions, state their kind.
func (e *Endpoint) AdmitConnection(ctx context.Context, req *Request, subresource string, options runtime.Object) error {
	form := &Endpoint{Kind: e.Kind, Subresource: subresource, Body: options.GetObjectKind().GroupVersionKind(), registry: e.registry}
	obj := &connection{options: options}
	obj.Namespace, obj.Name = req.Namespace, req.Name
	w := form.newWrite(req, Connect, obj, nil)
	defer w.end(false)
	if err := w.mutate(ctx); err != nil {
		return apiError(err)
	}
	return apiError(w.admit(ctx))
}
