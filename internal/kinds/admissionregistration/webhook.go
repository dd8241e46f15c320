package admissionregistration

import (
	"net/url"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/admissionregistration/expression"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

// ValidatingWebhookConfiguration lists servers that may refuse a write.
func ValidatingWebhookConfiguration() *kinds.Kind {
	type configuration = *admissionv1.ValidatingWebhookConfiguration
	return kinds.Define(names("ValidatingWebhookConfiguration", "validatingwebhookconfigurations"), kinds.Rules[configuration]{
		Traits: traits(),
		Default: func(c configuration) {
			for i := range c.Webhooks {
				defaultWebhook(&c.Webhooks[i])
			}
		},
		Generation: func(c, old configuration) bool { return !check.Same(c.Webhooks, old.Webhooks) },
		Validate: check.Rule(func(root check.Field, c, _ configuration) {
			seen := check.Seen[string]{}
			for at, hook := range check.Items(root.Child("webhooks"), c.Webhooks) {
				validateWebhook(at, hook, seen)
			}
		}),
		Columns: cell.Named(kinds.Count("Webhooks", "The number of webhooks.", func(c configuration) int { return len(c.Webhooks) })),
	})
}

// MutatingWebhookConfiguration lists servers that may change a write.
func MutatingWebhookConfiguration() *kinds.Kind {
	type configuration = *admissionv1.MutatingWebhookConfiguration
	return kinds.Define(names("MutatingWebhookConfiguration", "mutatingwebhookconfigurations"), kinds.Rules[configuration]{
		Traits: traits(),
		Default: func(c configuration) {
			for i := range c.Webhooks {
				defaultMutatingWebhook(&c.Webhooks[i])
			}
		},
		Generation: func(c, old configuration) bool { return !check.Same(c.Webhooks, old.Webhooks) },
		Validate: check.Rule(func(root check.Field, c, _ configuration) {
			seen := check.Seen[string]{}
			for at, hook := range check.Items(root.Child("webhooks"), c.Webhooks) {
				validateWebhook(at, sharedFields(hook), seen)
				check.Optional(at.Child("reinvocationPolicy"), hook.ReinvocationPolicy, validateReinvocation)
			}
		}),
		Columns: cell.Named(kinds.Count("Webhooks", "The number of webhooks.", func(c configuration) int { return len(c.Webhooks) })),
	})
}

// sharedFields returns what a mutating webhook has in common with a validating one.
func sharedFields(h admissionv1.MutatingWebhook) admissionv1.ValidatingWebhook {
	return admissionv1.ValidatingWebhook{
		Name: h.Name, ClientConfig: h.ClientConfig, Rules: h.Rules, FailurePolicy: h.FailurePolicy, MatchPolicy: h.MatchPolicy,
		NamespaceSelector: h.NamespaceSelector, ObjectSelector: h.ObjectSelector, SideEffects: h.SideEffects,
		TimeoutSeconds: h.TimeoutSeconds, AdmissionReviewVersions: h.AdmissionReviewVersions, MatchConditions: h.MatchConditions,
	}
}

func defaultMutatingWebhook(hook *admissionv1.MutatingWebhook) {
	shared := sharedFields(*hook)
	defaultWebhook(&shared)
	hook.FailurePolicy, hook.MatchPolicy, hook.TimeoutSeconds = shared.FailurePolicy, shared.MatchPolicy, shared.TimeoutSeconds
	hook.NamespaceSelector, hook.ObjectSelector = shared.NamespaceSelector, shared.ObjectSelector
	check.Default(&hook.ReinvocationPolicy, admissionv1.NeverReinvocationPolicy)
}

func defaultWebhook(hook *admissionv1.ValidatingWebhook) {
	check.Default(&hook.FailurePolicy, admissionv1.Fail)
	check.Default(&hook.MatchPolicy, admissionv1.Equivalent)
	check.Default(&hook.NamespaceSelector, metav1.LabelSelector{})
	check.Default(&hook.ObjectSelector, metav1.LabelSelector{})
	check.Default(&hook.TimeoutSeconds, 10)
	if service := hook.ClientConfig.Service; service != nil {
		check.Default(&service.Port, 443)
	}
	for i := range hook.Rules {
		check.Default(&hook.Rules[i].Scope, admissionv1.AllScopes)
	}
}

func validateWebhook(at check.Field, hook admissionv1.ValidatingWebhook, names check.Seen[string]) {
	name := at.Child("name")
	name.Add(validation.IsFullyQualifiedName(name.Path(), hook.Name)...)
	check.IfSet(name, hook.Name, names.Unique)
	for at, rule := range check.Items(at.Child("rules"), hook.Rules) {
		validateRule(at, rule)
	}
	validateMatch(at, &admissionv1.MatchResources{MatchPolicy: hook.MatchPolicy, NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector})
	validateConditions(at.Child("matchConditions"), hook.MatchConditions)
	if len(hook.MatchConditions) > 0 {
		expression.NewScope(at, false).Conditions(hook.MatchConditions, nil)
	}
	validateFailurePolicy(at.Child("failurePolicy"), hook.FailurePolicy)
	check.Required(at.Child("sideEffects"), hook.SideEffects)
	check.OptionalEnum(at.Child("sideEffects"), hook.SideEffects, admissionv1.SideEffectClassNone, admissionv1.SideEffectClassNoneOnDryRun)
	check.Range(at.Child("timeoutSeconds"), *hook.TimeoutSeconds, 1, 30)
	validateReviewVersions(at.Child("admissionReviewVersions"), hook.AdmissionReviewVersions)
	switch client := hook.ClientConfig; {
	case (client.URL == nil) == (client.Service == nil):
		at.Child("clientConfig").Required("needs exactly one of url and service")
	case client.URL != nil:
		validateURL(at.Child("clientConfig", "url"), *client.URL)
	default:
		validateService(at.Child("clientConfig", "service"), client.Service)
	}
}

func validateReviewVersions(list check.Field, versions []string) {
	seen := sets.New[string]()
	for at, version := range check.Items(list, versions) {
		if seen.Has(version) {
			at.Invalid(version, "is listed twice")
		} else {
			check.LetterLabel(at, version)
		}
		seen.Insert(version)
	}
	if check.NotEmpty(list, versions) && !seen.HasAny("v1", "v1beta1") {
		list.Invalid(versions, "must include v1 or v1beta1")
	}
}

// validateURL never quotes the URL, which may hold a password.
func validateURL(at check.Field, text string) {
	const form = "must have the form https://HOST[:PORT][/PATH], without a user, query or fragment"
	if u, err := url.Parse(text); err != nil {
		at.Required(form)
	} else if u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		at.Invalid(field.OmitValueType{}, form)
	}
}

func validateService(at check.Field, service *admissionv1.ServiceReference) {
	// Upstream reports each of these two at the other's path.
	if service.Name == "" {
		at.Child("namespace").Required("the service needs a name as well as a namespace")
	}
	if service.Namespace == "" {
		at.Child("name").Required("the service needs a namespace as well as a name")
	}
	check.Port(at.Child("port"), *service.Port)
	route := ptr.Deref(service.Path, "")
	if route == "" || route == "/" {
		return
	}
	segments := strings.Split(strings.TrimSuffix(route[1:], "/"), "/")
	if route[0] != '/' || slices.ContainsFunc(segments, func(s string) bool { return len(validation.IsDNS1123Subdomain(s)) > 0 }) {
		at.Child("path").Invalid(route, "must start with /, and have only segments of lower-case letters, digits, '-' and '.'")
	}
}
