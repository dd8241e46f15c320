package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/client"
)

var apiServices = client.Resource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

// unwell gives, for the conditions that operators agree on, the status that means trouble.
var unwell = map[string]string{
	"Ready": "False", "Available": "False", "Established": "False", "NamesAccepted": "False", "Synced": "False", "Healthy": "False", "Accepted": "False", "Programmed": "False",
	"Degraded": "True", "Failed": "True", "Stalled": "True", "Error": "True",
}

// ownable are the kinds through which an operator's object runs something.
func ownable() []client.Resource {
	return []client.Resource{
		resourceOf[*appsv1.Deployment](), resourceOf[*appsv1.StatefulSet](), resourceOf[*appsv1.DaemonSet](), resourceOf[*appsv1.ReplicaSet](),
		resourceOf[*batchv1.Job](), resourceOf[*batchv1.CronJob](), resourceOf[*corev1.Pod](), resourceOf[*corev1.Service](),
		resourceOf[*networkingv1.Ingress](), resourceOf[*corev1.PersistentVolumeClaim](),
	}
}

// custom judges an object of a kind that is not built in: by what it owns or calls, and by its own conditions.
func (e *exam) custom(obj *unstructured.Unstructured) verdict {
	var causes []*Cause
	switch obj.GroupVersionKind().GroupKind().String() {
	case "APIService." + apiServices.Group:
		if causes = e.serviceAt(obj, "spec", "service"); causes != nil {
			causes = append(causes, fault("APIDown", RefOf(obj), "is not served, which upsets discovery and can hold up the deletion of namespaces").
				then("Bring its server back. If that is gone for good: `kubectl delete %s`.", RefOf(obj).args()))
		}
	case "CustomResourceDefinition.apiextensions.k8s.io":
		causes = e.serviceAt(obj, "spec", "conversion", "webhook", "clientConfig", "service")
	default:
		for _, r := range ownable() {
			causes = append(causes, causesOf(e, slices.DeleteFunc(slices.Clone(e.index(r, obj.GetNamespace()).byOwner[obj.GetUID()]), e.bygone)...)...)
		}
	}
	v := verdict{"reports no trouble", causes}
	if causes != nil {
		v.state = "depends on something that is unwell"
	}
	listed, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "status", "conditions")
	conditions, _ := listed.([]any)
	for _, item := range conditions {
		field := func(name string) string {
			condition, _ := item.(map[string]any)
			text, _ := condition[name].(string)
			return text
		}
		if bad := unwell[field("type")]; bad != "" && bad == field("status") {
			if v.state = fmt.Sprintf("reports %s=%s", field("type"), bad); !serious(causes) {
				v.causes = append(v.causes, fault("Condition", RefOf(obj), "%s (%s)", v.state, cmp.Or(field("reason"), "no reason")).
					quoting(field("message"), e.warning(obj)).then("Mend what that names, or read the log of its controller."))
			}
		}
	}
	return v
}

// serviceAt follows a reference to a Service, if an object has one at a path.
func (e *exam) serviceAt(obj *unstructured.Unstructured, path ...string) []*Cause {
	fields, _, _ := unstructured.NestedMap(obj.Object, path...)
	var ref admissionv1.ServiceReference
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &ref) != nil || ref.Name == "" {
		return nil
	}
	return e.behind(ref.Namespace, ref.Name, ptr.Deref(ref.Port, 443))
}
