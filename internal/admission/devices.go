package admission

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/registry"
)

// deviceAdminAccess lets claims ask for administrative access only in namespaces marked for it.
// Upstream counts this as validation, so the refusal is 422.
func deviceAdminAccess(c client.Interface) registry.Plugin {
	namespaces := client.For[*corev1.Namespace](c)
	return registry.Plugin{Name: "DeviceAdminAccess", Validate: onCreate(func(_ context.Context, w *registry.Write, obj registry.Object) error {
		var requests []resourcev1.DeviceRequest
		switch obj := obj.(type) {
		case *resourcev1.ResourceClaim:
			requests = obj.Spec.Devices.Requests
		case *resourcev1.ResourceClaimTemplate:
			requests = obj.Spec.Spec.Devices.Requests
		}
		for i, request := range requests {
			if request.Exactly == nil || !ptr.Deref(request.Exactly.AdminAccess, false) {
				continue
			}
			if namespace, ok := namespaces.Get(client.Key{Name: w.Namespace}); ok && namespace.Labels[resourcev1.DRAAdminNamespaceLabelKey] == "true" {
				return nil
			}
			path := field.NewPath("spec", "devices", "requests").Index(i).Child("adminAccess")
			wrong := field.Forbidden(path, "needs the label "+resourcev1.DRAAdminNamespaceLabelKey+"=true on its namespace")
			return apierrors.NewInvalid(w.Kind.GroupVersionKind().GroupKind(), obj.GetName(), field.ErrorList{wrong})
		}
		return nil
	})}
}
