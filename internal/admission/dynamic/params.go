package dynamic

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/auth"
	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/registry"
)

// params returns the objects with each of which a policy is evaluated. One without parameters gets a single nil.
func (c Config) params(ctx context.Context, w *registry.Write, kind *admissionv1.ParamKind, ref *admissionv1.ParamRef) (params []runtime.Object, err error) {
	if kind == nil || ref == nil {
		return []runtime.Object{nil}, nil
	}
	e := c.Registry.OfKind(schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind))
	if e == nil || !slices.Contains(e.Verbs, "list") {
		return nil, fmt.Errorf("its paramKind, %s %s, is not served", kind.APIVersion, kind.Kind)
	}
	req := &registry.Request{}
	if e.Kind.Namespaced {
		req.Namespace = cmp.Or(ref.Namespace, w.Namespace)
	}
	if e.Kind.Namespaced && req.Namespace == "" || !e.Kind.Namespaced && ref.Namespace != "" {
		return nil, errors.New("paramRef.namespace does not suit the scope of the parameters and of the object")
	}
	options := registry.ListOptions{ResourceVersion: "0", LabelSelector: labels.Everything(), FieldSelector: fields.Everything()}
	if ref.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, ref.Name)
	} else if options.LabelSelector, err = metav1.LabelSelectorAsSelector(ref.Selector); err != nil {
		return nil, err
	}
	list, err := e.List(ctx, req, options)
	for i := 0; err == nil && i < len(list.Items); i++ {
		var text []byte
		param := &unstructured.Unstructured{}
		if text, err = json.Marshal(list.Items[i].Object); err == nil {
			params, err = append(params, param), param.UnmarshalJSON(text)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("its parameters cannot be read: %w", err)
	}
	if len(params) == 0 && ptr.Deref(ref.ParameterNotFoundAction, "") == admissionv1.DenyAction {
		return nil, errors.New("no params found for policy binding with `Deny` parameterNotFoundAction")
	}
	return params, nil
}

// NoSpying keeps a policy from showing its writer parameters that they may not read.
func (c Config) NoSpying() registry.Plugin {
	return registry.Plugin{Name: "NoSpying", Validate: func(ctx context.Context, w *registry.Write) error {
		if w.Kind.GroupVersion.Group != admissionv1.GroupName || w.Object == nil {
			return nil
		}
		kind, ref, policy := paramsOf(w.Object)
		oldKind, oldRef, oldPolicy := paramsOf(w.Old)
		if kind == nil && ref == nil || w.Old != nil && policy == oldPolicy && kind.String() == oldKind.String() && ref.String() == oldRef.String() {
			return nil
		}
		access := auth.Access{User: w.User, Verb: "get", Group: "*", Resource: "*", Namespace: "*", Name: "*"}
		if ref != nil {
			access.Namespace, access.Name = cmp.Or(ref.Namespace, "*"), cmp.Or(ref.Name, "*")
			policies := admissionv1.SchemeGroupVersion.WithResource(strings.Replace(w.Kind.Plural, "policybindings", "policies", 1))
			found, _ := c.Client.Get(policies, client.Key{Name: policy})
			kind, _, _ = paramsOf(found)
		}
		if kind != nil {
			if e := c.Registry.OfKind(schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind)); e != nil {
				access.Group, access.Resource = e.Kind.GroupVersion.Group, e.Kind.Plural
			}
		}
		if !c.Authorizer.Decide(ctx, access).Allowed {
			return apierrors.NewForbidden(w.Kind.Resource().GroupResource(), w.Object.GetName(), fmt.Errorf("its writer must be able to %s", access))
		}
		return nil
	}}
}

func paramsOf(obj registry.Object) (kind *admissionv1.ParamKind, ref *admissionv1.ParamRef, policy string) {
	switch obj := obj.(type) {
	case *admissionv1.ValidatingAdmissionPolicy:
		kind = obj.Spec.ParamKind
	case *admissionv1.MutatingAdmissionPolicy:
		kind = obj.Spec.ParamKind
	case *admissionv1.ValidatingAdmissionPolicyBinding:
		ref, policy = obj.Spec.ParamRef, obj.Spec.PolicyName
	case *admissionv1.MutatingAdmissionPolicyBinding:
		ref, policy = obj.Spec.ParamRef, obj.Spec.PolicyName
	}
	return kind, ref, policy
}
