package check

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
)

// DNSLabel checks a name such as "web-1", of at most 63 characters.
func DNSLabel(at Field, name string) bool {
	return at.Problems(name, validation.IsDNS1123Label(name))
}

// DNSSubdomain checks a name such as "web.example.com", of at most 253 characters.
func DNSSubdomain(at Field, name string) bool {
	return at.Problems(name, validation.IsDNS1123Subdomain(name))
}

// QualifiedName checks a name with an optional domain, such as "example.com/Name". Label keys
// have this form.
func QualifiedName[T ~string](at Field, name T) bool {
	return at.Problems(name, content.IsLabelKey(string(name)))
}

// LabelValue checks the value of a label.
func LabelValue(at Field, value string) bool {
	return at.Problems(value, content.IsLabelValue(value))
}

// DataKey checks a key of a ConfigMap or a Secret.
func DataKey(at Field, key string) bool {
	return at.Problems(key, validation.IsConfigMapKey(key))
}

// PathSegment checks that name can be one segment of a URL's path.
func PathSegment(at Field, name string) bool {
	return at.Problems(name, content.IsPathSegmentName(name))
}

// NameIsPathSegment is the ValidName of kinds that take any name which fits in a URL.
func NameIsPathSegment(name string, prefix bool) []string {
	if prefix {
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}

// Labels checks the keys and values of a set of labels.
func Labels(at Field, labels map[string]string) bool {
	return at.Add(metavalidation.ValidateLabels(labels, at.path)...)
}

// Annotations checks the keys and the total size of a set of annotations.
func Annotations(at Field, annotations map[string]string) bool {
	return at.Add(apivalidation.ValidateAnnotations(annotations, at.path)...)
}

// FinalizerDomain checks that a finalizer is one of Kubernetes' own, or names its owner's domain.
func FinalizerDomain(at Field, name string) bool {
	ok := strings.Contains(name, "/") || name == string(corev1.FinalizerKubernetes) ||
		name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents
	if !ok {
		at.Invalid(name, "a finalizer of your own needs a domain, as in example.com/%s", name)
	}
	return ok
}

// SignerName checks the name of a certificate signer, such as "example.com/my-signer".
func SignerName(at Field, name string) bool {
	if !Required(at, name) {
		return false
	}
	domain, path, ok := strings.Cut(name, "/")
	if !ok || strings.Contains(path, "/") {
		at.Invalid(name, "must have the form DOMAIN/NAME, as in example.com/my-signer")
		return false
	}
	allParts := func(text string, problems func(string) []string) bool {
		return !slices.ContainsFunc(strings.Split(text, "."), func(part string) bool { return len(problems(part)) > 0 })
	}
	return at.Passes(func() {
		if !strings.Contains(domain, ".") || !allParts(domain, validation.IsDNS1123Label) {
			at.Invalid(name, "must start with a lower-case domain of two or more labels, such as example.com")
		}
		if !allParts(path, validation.IsDNS1123Subdomain) {
			at.Invalid(name, "must end in a name of lower-case letters, digits, '-' and '.'")
		}
		// The path has room for a namespace and a name.
		const maxDomain, maxPath = validation.DNS1123SubdomainMaxLength, validation.DNS1123LabelMaxLength + 1 + validation.DNS1123SubdomainMaxLength
		_ = MaxLength(at, domain, maxDomain) && MaxLength(at, name, maxDomain+1+maxPath)
	})
}

// LetterLabel checks a DNS label that starts with a letter, as the names of Services and of API
// versions do.
func LetterLabel(at Field, name string) bool {
	return at.Problems(name, validation.IsDNS1035Label(name))
}

// TemplateMetadata checks the metadata in the template of a claim.
func TemplateMetadata(at Field, m *metav1.ObjectMeta) {
	Labels(at.Child("labels"), m.Labels)
	Annotations(at.Child("annotations"), m.Annotations)
	Unset(at, "a claim's template takes only labels and annotations", []Setting{
		{Name: "name", Set: m.Name != ""},
		{Name: "generateName", Set: m.GenerateName != ""},
		{Name: "namespace", Set: m.Namespace != ""},
		{Name: "selfLink", Set: m.GetSelfLink() != ""},
		{Name: "uID", Set: m.UID != ""},
		{Name: "resourceVersion", Set: m.ResourceVersion != ""},
		{Name: "generation", Set: m.Generation != 0},
		{Name: "creationTimestamp", Set: !m.CreationTimestamp.IsZero()},
		{Name: "deletionTimestamp", Set: m.DeletionTimestamp != nil},
		{Name: "deletionGracePeriodSeconds", Set: m.DeletionGracePeriodSeconds != nil},
		{Name: "ownerReferences", Set: m.OwnerReferences != nil},
		{Name: "finalizers", Set: m.Finalizers != nil},
		{Name: "managedFields", Set: m.ManagedFields != nil},
	})
}
