package registry

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const scaleSubresource = "scale"

var scaleKind = autoscalingv1.SchemeGroupVersion.WithKind("Scale")

func newScale() Object { return &autoscalingv1.Scale{} }

func (e *Endpoint) scaleOf(obj Object) *autoscalingv1.Scale {
	scale := &autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{
		Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(),
		ResourceVersion: obj.GetResourceVersion(), CreationTimestamp: obj.GetCreationTimestamp(),
	}}
	scale.SetGroupVersionKind(scaleKind)
	scale.Spec.Replicas, scale.Status.Replicas, scale.Status.Selector = e.Kind.Scale.Get(obj)
	return scale
}

// throughScale turns an edit of a Scale into an edit of its object. The owners of the Scale's
// replicas are those of the object's.
func (e *Endpoint) throughScale(req *Request, propose func(Object) (Object, error)) func(Object) (Object, error) {
	version := e.Kind.GroupVersion
	replicas := managedfields.ResourcePathMappings{version.String(): fieldpath.MakePathOrDie("spec", "replicas")}
	if custom := e.Kind.Custom; custom != nil {
		for apiVersion, names := range custom.ReplicaPaths {
			replicas[apiVersion] = nil
			for _, name := range names {
				replicas[apiVersion] = append(replicas[apiVersion], fieldpath.PathElement{FieldName: &name})
			}
		}
	}
	return func(live Object) (Object, error) {
		owners := managedfields.NewScaleHandler(live.GetManagedFields(), version, replicas)
		liveScale := e.scaleOf(live)
		var err error
		if liveScale.ManagedFields, err = owners.ToSubresource(); err != nil {
			return nil, err
		}
		proposed, err := propose(liveScale)
		if err != nil {
			return nil, err
		}
		scale := proposed.(*autoscalingv1.Scale)
		wrong := apivalidation.ValidateObjectMeta(&scale.ObjectMeta, e.Kind.Namespaced, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
		wrong = append(wrong, apivalidation.ValidateNonnegativeField(int64(scale.Spec.Replicas), field.NewPath("spec", "replicas"))...)
		if err := invalid(scaleKind, req.Name, wrong); err != nil {
			return nil, err
		}
		obj := copyOf(live)
		e.Kind.Scale.Set(obj, scale.Spec.Replicas)
		obj.SetResourceVersion(scale.ResourceVersion)
		entries, err := owners.ToParent(scale.ManagedFields)
		obj.SetManagedFields(entries)
		return obj, err
	}
}
