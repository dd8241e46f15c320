package crd

import (
	"context"
	"encoding/json"
	"strings"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/crd/custom"
	"github.com/proa-run/proa/internal/crd/rules"
	"github.com/proa-run/proa/internal/kinds/apiextensions"
	"github.com/proa-run/proa/internal/registry"
)

// Plugin checks a definition's conversion rules, and ties each write of a custom object to the state
// of its definition. So none is stored in a former version after a switch, or left behind by a deletion.
func Plugin(c client.Interface) registry.Plugin {
	return registry.Plugin{Name: "CustomResources", Validate: func(_ context.Context, w *registry.Write) error {
		if d, ok := w.Object.(*v1.CustomResourceDefinition); ok && d.Annotations[rules.Annotation] != "" {
			return checkRules(d)
		}
		if w.Kind.Custom == nil {
			return nil
		}
		resource := w.Kind.Resource().GroupResource()
		found, exists := c.Get(apiextensions.Resource, client.Key{Name: resource.String()})
		if !exists {
			return apierrors.NewNotFound(apiextensions.Resource.GroupResource(), resource.String())
		}
		if !strings.HasPrefix(w.Kind.Custom.Identity, identityOf(found.(*apiextensions.Stored))) {
			return apierrors.NewTooManyRequests("the definition of "+resource.String()+" changed during the request; send it again", 1)
		}
		if found.GetDeletionTimestamp() != nil && w.Operation == registry.Create {
			refusal := apierrors.NewMethodNotSupported(resource, "create")
			refusal.ErrStatus.Message = "create not allowed while custom resource definition is terminating"
			return refusal
		}
		w.DependsOn(apiextensions.Resource, found)
		return nil
	}}
}

func checkRules(whole *v1.CustomResourceDefinition) error {
	d := &apiextensions.Stored{}
	text, err := json.Marshal(whole)
	if err == nil {
		err = json.Unmarshal(text, d)
	}
	if err != nil {
		return err
	}
	if _, wrong := rules.Compile(d, custom.NewVersions(d, d.Spec.Names.Kind)); len(wrong) > 0 {
		return apierrors.NewInvalid(v1.Kind("CustomResourceDefinition"), d.Name, wrong)
	}
	return nil
}
