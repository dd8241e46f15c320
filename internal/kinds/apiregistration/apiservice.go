// Package apiregistration holds the kinds of the apiregistration.k8s.io group.
package apiregistration

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// APIService says who serves one version of an API group: this server, or a Service.
func APIService() *kinds.Kind {
	type apiService = *apiregistrationv1.APIService
	return kinds.Define(kinds.Names{
		GroupVersion: apiregistrationv1.SchemeGroupVersion, Kind: "APIService", Plural: "apiservices", Categories: []string{"api-extensions"},
	}, kinds.Rules[apiService]{
		Traits: kinds.Traits{ValidName: check.NameIsPathSegment, UpdateNeedsVersion: true, AnyFinalizer: true},
		Default: func(s apiService) {
			if s.Spec.Service != nil {
				check.Default(&s.Spec.Service.Port, 443)
			}
		},
		Prepare:  prepare,
		Validate: check.Rule(validate),
		Status:   &kinds.Part[apiService]{Prepare: check.KeepMetadata[apiService], Validate: check.Rule(validateStatus)},
		Columns: cell.Named(
			kinds.Text("Service", "Who serves the API.", serviceCell),
			kinds.Text("Available", "Whether the API answers.", availableCell),
		),
	})
}

func prepare(s, old *apiregistrationv1.APIService) {
	if old == nil && s.Spec.Service == nil {
		s.Status.Conditions = []apiregistrationv1.APIServiceCondition{{
			Type: apiregistrationv1.Available, Status: apiregistrationv1.ConditionTrue, LastTransitionTime: s.CreationTimestamp,
			Reason: "Local", Message: "Local APIServices are always available",
		}}
	}
}

func validate(root check.Field, s, _ *apiregistrationv1.APIService) {
	at, spec := root.Child("spec"), &s.Spec
	if name := spec.Version + "." + spec.Group; s.Name != name && s.Name != "" {
		root.Child("metadata", "name").Invalid(s.Name, "must be VERSION.GROUP, which is %q", name)
	}
	if s.GenerateName != "" {
		root.Child("metadata", "generateName").Invalid(s.GenerateName, "the name follows from the spec, and cannot be generated")
	}
	if spec.Group != "" || spec.Version != "v1" {
		check.RequiredAs(at.Child("group"), spec.Group, check.DNSSubdomain)
	}
	check.LetterLabel(at.Child("version"), spec.Version)
	check.Range(at.Child("groupPriorityMinimum"), spec.GroupPriorityMinimum, 1, 20000)
	check.Range(at.Child("versionPriority"), spec.VersionPriority, 1, 1000)
	if spec.InsecureSkipTLSVerify && (spec.Service == nil || len(spec.CABundle) > 0) {
		at.Child("insecureSkipTLSVerify").Invalid(true, "applies only to a service without a caBundle")
	}
	if service := spec.Service; service != nil {
		check.Required(at.Child("service", "namespace"), service.Namespace)
		check.Required(at.Child("service", "name"), service.Name)
		check.Port(at.Child("service", "port"), *service.Port)
	} else if len(spec.CABundle) > 0 {
		at.Child("caBundle").Invalid(field.OmitValueType{}, "applies only to a service")
	}
}

func validateStatus(root check.Field, s, _ *apiregistrationv1.APIService) {
	for at, condition := range check.Items(root.Child("status", "conditions"), s.Status.Conditions) {
		check.Enum(at.Child("status"), condition.Status, apiregistrationv1.ConditionTrue, apiregistrationv1.ConditionFalse, apiregistrationv1.ConditionUnknown)
	}
}

func serviceCell(s *apiregistrationv1.APIService) string {
	if s.Spec.Service == nil {
		return "Local"
	}
	return s.Spec.Service.Namespace + "/" + s.Spec.Service.Name
}

func availableCell(s *apiregistrationv1.APIService) string {
	for _, c := range s.Status.Conditions {
		switch {
		case c.Type != apiregistrationv1.Available:
		case c.Status != apiregistrationv1.ConditionTrue && c.Reason != "":
			return fmt.Sprintf("%s (%s)", c.Status, c.Reason)
		default:
			return string(c.Status)
		}
	}
	return string(apiregistrationv1.ConditionUnknown)
}
