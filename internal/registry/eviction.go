package registry

import (
	"context"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// evict deletes a pod.
func (r *Registry) evict(ctx context.Context, req *Request, body Object) (runtime.Object, error) {
	options := ptr.Deref(body.(*policyv1.Eviction).DeleteOptions, metav1.DeleteOptions{})
	req.DryRun = req.DryRun || len(options.DryRun) > 0
	_, err := r.Endpoint(podsResource, "").Delete(ctx, req, options)
	return succeeded(), err
}
