// Package apiextensions holds the kind CustomResourceDefinition.
package apiextensions

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	internal "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/store"
)

// CleanupFinalizer keeps a definition until its objects are gone.
const CleanupFinalizer = "customresourcecleanup.apiextensions.k8s.io"

// Resource is where definitions are served.
var Resource = v1.SchemeGroupVersion.WithResource("customresourcedefinitions")

type definition = *v1.CustomResourceDefinition

// CustomResourceDefinition adds a resource to the API. The cache holds it as a [Stored].
func CustomResourceDefinition() *kinds.Kind {
	k := kinds.Define(kinds.Names{
		GroupVersion: v1.SchemeGroupVersion, Kind: "CustomResourceDefinition", Plural: Resource.Resource,
		ShortNames: []string{"crd", "crds"}, Categories: []string{"api-extensions"},
	}, kinds.Rules[definition]{
		Traits:     kinds.Traits{UpdateNeedsVersion: true, AnyFinalizer: true},
		Default:    v1.SetObjectDefaults_CustomResourceDefinition,
		Prepare:    noteStoredVersion,
		Generation: kinds.SpecChanged[definition],
		Validate:   validate,
		Warn:       warn,
		Terminate:  terminate,
		Status: &kinds.Part[definition]{Prepare: check.KeepMetadata[definition], Validate: func(d, old definition) field.ErrorList {
			return withInternal(d, old, func(d, old *internal.CustomResourceDefinition) field.ErrorList {
				return append(validation.ValidateUpdateCustomResourceDefinitionStatus(context.Background(), d, old),
					validation.ValidateCustomResourceDefinitionStoredVersions(d.Status.StoredVersions, d.Spec.Versions, field.NewPath("status", "storedVersions"))...)
			})
		}},
	})
	k.View = &kinds.View{
		Of: Resource, NewStored: func() kinds.Object { return &Stored{} },
		ToStored: recode[Stored], FromStored: recode[v1.CustomResourceDefinition],
		Show: func(_ context.Context, entries []*store.Entry) (shown []*store.Entry, _ string, err error) {
			for _, entry := range entries {
				whole := &v1.CustomResourceDefinition{}
				if err := json.Unmarshal(entry.JSON, whole); err != nil {
					return nil, "", err
				}
				shown = append(shown, &store.Entry{Object: whole, JSON: entry.JSON, Revision: entry.Revision})
			}
			return shown, "", nil
		},
	}
	return k
}

func recode[T any](_ context.Context, objects []kinds.Object) (recoded []kinds.Object, err error) {
	for _, obj := range objects {
		next := any(new(T)).(kinds.Object)
		text, err := json.Marshal(obj)
		if err == nil {
			err = json.Unmarshal(text, next)
		}
		if err != nil {
			return nil, err
		}
		recoded = append(recoded, next)
	}
	return recoded, nil
}

func noteStoredVersion(d, _ definition) {
	if version, err := apihelpers.GetCRDStorageVersion(d); err == nil && !slices.Contains(d.Status.StoredVersions, version) {
		d.Status.StoredVersions = append(slices.Clip(d.Status.StoredVersions), version)
	}
}

// withInternal runs the library's validation, which is also that of schemas and their CEL.
func withInternal(d, old definition, validate func(d, old *internal.CustomResourceDefinition) field.ErrorList) field.ErrorList {
	var converted [2]*internal.CustomResourceDefinition
	for i, d := range []definition{d, old} {
		if d == nil {
			continue
		}
		converted[i] = &internal.CustomResourceDefinition{}
		// The conversion hoists what all versions share, and clears it in its source.
		if err := v1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(d.DeepCopy(), converted[i], nil); err != nil {
			return field.ErrorList{field.Invalid(field.NewPath("spec"), field.OmitValueType{}, err.Error())}
		}
	}
	return validate(converted[0], converted[1])
}

func validate(d, old definition) field.ErrorList {
	return withInternal(d, old, func(d, old *internal.CustomResourceDefinition) field.ErrorList {
		if old == nil {
			return validation.ValidateCustomResourceDefinition(context.Background(), d)
		}
		return validation.ValidateCustomResourceDefinitionUpdate(context.Background(), d, old)
	})
}

func warn(d, _ definition) (warnings []string) {
	for i, version := range d.Spec.Versions {
		if version.Storage && !version.Served {
			warnings = append(warnings, fmt.Sprintf("spec.versions[%d]: %s is stored but not served, so every request needs a conversion", i, version.Name))
		}
	}
	if c := d.Spec.Conversion; c != nil && c.Webhook != nil && c.Webhook.ClientConfig != nil && c.Webhook.ClientConfig.URL != nil {
		if to, err := url.Parse(*c.Webhook.ClientConfig.URL); err == nil {
			if address, _ := netip.ParseAddr(to.Hostname()); address.IsLoopback() || to.Hostname() == "localhost" {
				warnings = append(warnings, "spec.conversion.webhook.clientConfig.url: a loopback address works only while the webhook runs beside every API server")
			}
		}
	}
	return warnings
}

func terminate(d definition) {
	if !slices.Contains(d.Finalizers, CleanupFinalizer) {
		d.Finalizers = append(d.Finalizers, CleanupFinalizer)
	}
	apihelpers.SetCRDCondition(d, v1.CustomResourceDefinitionCondition{
		Type: v1.Terminating, Status: v1.ConditionTrue, Reason: "InstanceDeletionInProgress", Message: "Its objects are being deleted.",
	})
}
