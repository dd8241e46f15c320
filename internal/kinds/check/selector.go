package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
)

// LabelSelector checks a selector, which may be nil.
func LabelSelector(at Field, selector *metav1.LabelSelector) bool {
	return at.Add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, at.path)...)
}

// NodeSelector checks a selector that nodes must match.
func NodeSelector(at Field, selector *corev1.NodeSelector) {
	terms := at.Child("nodeSelectorTerms")
	NotEmpty(terms, selector.NodeSelectorTerms)
	for at, term := range Items(terms, selector.NodeSelectorTerms) {
		NodeSelectorTerm(at, term)
	}
}

// NodeSelectorTerm checks a term that nodes must match.
func NodeSelectorTerm(at Field, term corev1.NodeSelectorTerm) {
	PreferredNodeSelectorTerm(at, term)
	for at, requirement := range Items(at.Child("matchExpressions"), term.MatchExpressions) {
		for at, value := range Items(at.Child("values"), requirement.Values) {
			LabelValue(at, value)
		}
	}
}

// PreferredNodeSelectorTerm checks a term that only ranks nodes. It may compare labels with
// values that no label can have.
func PreferredNodeSelectorTerm(at Field, term corev1.NodeSelectorTerm) {
	for at, requirement := range Items(at.Child("matchExpressions"), term.MatchExpressions) {
		nodeLabelRequirement(at, requirement)
	}
	for at, requirement := range Items(at.Child("matchFields"), term.MatchFields) {
		nodeFieldRequirement(at, requirement)
	}
}

func nodeLabelRequirement(at Field, r corev1.NodeSelectorRequirement) {
	switch r.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		NotEmpty(at.Child("values"), r.Values)
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		if len(r.Values) > 0 {
			at.Child("values").Forbidden("the operator %s takes no values", r.Operator)
		}
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		if len(r.Values) != 1 {
			at.Child("values").Required("the operator %s takes exactly one value", r.Operator)
		}
	default:
		at.Child("operator").Invalid(r.Operator, "must be In, NotIn, Exists, DoesNotExist, Gt or Lt")
	}
	QualifiedName(at.Child("key"), r.Key)
}

func nodeFieldRequirement(at Field, r corev1.NodeSelectorRequirement) {
	if r.Operator != corev1.NodeSelectorOpIn && r.Operator != corev1.NodeSelectorOpNotIn {
		at.Child("operator").Invalid(r.Operator, "must be In or NotIn")
	} else if len(r.Values) != 1 {
		at.Child("values").Required("a field is compared with exactly one value")
	}
	if r.Key != metav1.ObjectNameField {
		at.Child("key").Invalid(r.Key, "only %s can be matched", metav1.ObjectNameField)
		return
	}
	for at, name := range Items(at.Child("values"), r.Values) {
		DNSSubdomain(at, name)
	}
}

// TaintEffect checks the effect of a taint or a toleration.
func TaintEffect(at Field, effect corev1.TaintEffect) bool {
	return Enum(at, effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
}

// Tolerations checks a list of tolerations.
func Tolerations(at Field, tolerations []corev1.Toleration) {
	for at, t := range Items(at, tolerations) {
		// Faults of the value are reported at the operator too.
		operator := at.Child("operator")
		IfSet(at.Child("key"), t.Key, QualifiedName)
		if t.Key == "" && t.Operator != corev1.TolerationOpExists {
			operator.Invalid(t.Operator, "a toleration without a key matches every taint, and needs the operator Exists")
		}
		if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
			at.Child("effect").Invalid(t.Effect, "tolerationSeconds applies only to the effect NoExecute")
		}
		switch t.Operator {
		case corev1.TolerationOpEqual, "":
			if problems := content.IsLabelValue(t.Value); len(problems) > 0 {
				operator.Invalid(t.Value, "the value to compare with is wrong: %s", problems[0])
			}
		case corev1.TolerationOpExists:
			if t.Value != "" {
				operator.Invalid(t.Value, "the operator Exists takes no value")
			}
		default:
			Enum(operator, t.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)
		}
		IfSet(at.Child("effect"), t.Effect, TaintEffect)
	}
}

// ItemsOrWildcard checks a list that is either just "*" or one or more other items. It returns
// whether the list has no wildcard, so that its items are to be checked.
func ItemsOrWildcard[T ~string](at Field, items []T) bool {
	NotEmpty(at, items)
	wildcard := slices.Contains(items, "*")
	if wildcard && len(items) > 1 {
		at.Invalid(items, "* covers everything, so it stands alone")
	}
	return !wildcard
}
