package podspec

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-run/proa/internal/kinds/check"
)

const (
	required  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferred = "preferredDuringSchedulingIgnoredDuringExecution"
)

func scheduling(at check.Field, spec *corev1.PodSpec) {
	check.IfSet(at.Child("nodeName"), spec.NodeName, check.DNSSubdomain)
	check.IfSet(at.Child("priorityClassName"), spec.PriorityClassName, check.DNSSubdomain)
	check.Labels(at.Child("nodeSelector"), spec.NodeSelector)
	check.Tolerations(at.Child("tolerations"), spec.Tolerations)
	if policy := spec.PreemptionPolicy; policy != nil {
		check.RequiredEnum(at.Child("preemptionPolicy"), *policy, corev1.PreemptLowerPriority, corev1.PreemptNever)
	}
	gates := check.Seen[string]{}
	for at, gate := range check.Items(at.Child("schedulingGates"), spec.SchedulingGates) {
		check.QualifiedName(at, gate.Name)
		gates.Unique(at, gate.Name)
	}
	if spec.Affinity != nil {
		nodeAffinity(at.Child("affinity", "nodeAffinity"), spec.Affinity.NodeAffinity)
		podAffinities(at.Child("affinity"), spec.Affinity)
	}
	spread(at.Child("topologySpreadConstraints"), spec.TopologySpreadConstraints)
}

func nodeAffinity(at check.Field, a *corev1.NodeAffinity) {
	if a == nil {
		return
	}
	if selector := a.RequiredDuringSchedulingIgnoredDuringExecution; selector != nil {
		check.NodeSelector(at.Child(required), selector)
	}
	for at, term := range check.Items(at.Child(preferred), a.PreferredDuringSchedulingIgnoredDuringExecution) {
		check.Range(at.Child("weight"), term.Weight, 1, 100)
		check.PreferredNodeSelectorTerm(at.Child("preference"), term.Preference)
	}
}

// podRules yields the affinity and the anti-affinity to other pods, those that are set.
func podRules(a *corev1.Affinity) iter.Seq2[string, *corev1.PodAffinity] {
	return func(yield func(string, *corev1.PodAffinity) bool) {
		if a == nil || a.PodAffinity != nil && !yield("podAffinity", a.PodAffinity) {
			return
		}
		if a.PodAntiAffinity != nil {
			yield("podAntiAffinity", (*corev1.PodAffinity)(a.PodAntiAffinity))
		}
	}
}

func podAffinities(at check.Field, a *corev1.Affinity) {
	for name, rules := range podRules(a) {
		for at, term := range check.Pointers(at.Child(name, required), rules.RequiredDuringSchedulingIgnoredDuringExecution) {
			podTerm(at, term)
		}
		for at, term := range check.Pointers(at.Child(name, preferred), rules.PreferredDuringSchedulingIgnoredDuringExecution) {
			check.Range(at.Child("weight"), term.Weight, 1, 100)
			podTerm(at.Child("podAffinityTerm"), &term.PodAffinityTerm)
		}
	}
}

func podTerm(at check.Field, term *corev1.PodAffinityTerm) {
	check.LabelSelector(at.Child("labelSelector"), term.LabelSelector)
	check.LabelSelector(at.Child("namespaceSelector"), term.NamespaceSelector)
	for _, namespace := range term.Namespaces {
		check.DNSLabel(at.Child("namespace"), namespace)
	}
	check.Required(at.Child("topologyKey"), term.TopologyKey)
	check.QualifiedName(at.Child("topologyKey"), term.TopologyKey)
	matchLabelKeys(at, term.MatchLabelKeys, term.LabelSelector)
	labelKeys(at.Child("mismatchLabelKeys"), term.MismatchLabelKeys, term.LabelSelector)
	mismatched := sets.New(term.MismatchLabelKeys...)
	for at, key := range check.Items(at.Child("matchLabelKeys"), term.MatchLabelKeys) {
		if mismatched.Has(key) {
			at.Invalid(key, "is in mismatchLabelKeys too, so no pod can match")
		}
	}
}

func spread(at check.Field, constraints []corev1.TopologySpreadConstraint) {
	type identity struct {
		key    string
		action corev1.UnsatisfiableConstraintAction
	}
	// Of equal constraints, all but the last are reported.
	left := map[identity]int{}
	for _, c := range constraints {
		left[identity{c.TopologyKey, c.WhenUnsatisfiable}]++
	}
	for at, c := range check.Pointers(at, constraints) {
		id := identity{c.TopologyKey, c.WhenUnsatisfiable}
		if left[id]--; left[id] > 0 {
			at.Child("{topologyKey, whenUnsatisfiable}").Duplicate(id.key + ", " + string(id.action))
		}
		check.Positive(at.Child("maxSkew"), c.MaxSkew)
		check.Required(at.Child("topologyKey"), c.TopologyKey)
		check.Enum(at.Child("whenUnsatisfiable"), c.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway)
		check.Optional(at.Child("minDomains"), c.MinDomains, check.Positive)
		if c.MinDomains != nil && c.WhenUnsatisfiable != corev1.DoNotSchedule {
			at.Child("minDomains").Invalid(*c.MinDomains, "applies only with whenUnsatisfiable: DoNotSchedule")
		}
		check.OptionalEnum(at.Child("nodeAffinityPolicy"), c.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		check.OptionalEnum(at.Child("nodeTaintsPolicy"), c.NodeTaintsPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		check.LabelSelector(at.Child("labelSelector"), c.LabelSelector)
		matchLabelKeys(at, c.MatchLabelKeys, c.LabelSelector)
	}
}

func labelKeys(at check.Field, keys []string, selector *metav1.LabelSelector) {
	if len(keys) > 0 && selector == nil {
		at.Forbidden("adds to a labelSelector, so it needs one")
		return
	}
	for at, key := range check.Items(at, keys) {
		check.QualifiedName(at, key)
	}
}

// matchLabelKeys refuses a key that the selector tests twice. In a pod, [MergeLabelKeys] has
// added one of the two tests. The error has the key's index, but on the term.
func matchLabelKeys(term check.Field, keys []string, selector *metav1.LabelSelector) {
	labelKeys(term.Child("matchLabelKeys"), keys, selector)
	if len(keys) == 0 || selector == nil {
		return
	}
	index := make(map[string]int, len(keys))
	for i, key := range keys {
		index[key] = i
	}
	tested := sets.KeySet(selector.MatchLabels)
	for _, expression := range selector.MatchExpressions {
		if i, listed := index[expression.Key]; listed && tested.Has(expression.Key) {
			term.Index(i).Invalid(expression.Key, "a key of matchLabelKeys cannot be in the labelSelector too")
		}
		tested.Insert(expression.Key)
	}
}

// MergeLabelKeys turns a new pod's matchLabelKeys and mismatchLabelKeys into expressions of their
// selectors, with the values that the pod's labels have now.
func MergeLabelKeys(pod *corev1.Pod) {
	// A value far beyond a label's limit is refused anyway, and must not be checked once for each key.
	const longest = 1024
	merge := func(selector *metav1.LabelSelector, keys []string, op metav1.LabelSelectorOperator) {
		for _, key := range keys {
			if value, has := pod.Labels[key]; has && selector != nil && len(value) <= longest {
				selector.MatchExpressions = append(selector.MatchExpressions,
					metav1.LabelSelectorRequirement{Key: key, Operator: op, Values: []string{value}})
			}
		}
	}
	mergeTerm := func(term corev1.PodAffinityTerm) {
		merge(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
		merge(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	for _, rules := range podRules(pod.Spec.Affinity) {
		for _, term := range rules.RequiredDuringSchedulingIgnoredDuringExecution {
			mergeTerm(term)
		}
		for _, term := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
			mergeTerm(term.PodAffinityTerm)
		}
	}
	for _, c := range pod.Spec.TopologySpreadConstraints {
		merge(c.LabelSelector, c.MatchLabelKeys, metav1.LabelSelectorOpIn)
	}
}

// NodeAffinity returns a spec's affinity to nodes, or nil.
func NodeAffinity(spec *corev1.PodSpec) *corev1.NodeAffinity {
	if spec.Affinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity
}

// WithoutNodeAffinity returns the rest of an affinity, which may be nil, for comparing it.
func WithoutNodeAffinity(a *corev1.Affinity) *corev1.Affinity {
	if a == nil {
		return &corev1.Affinity{}
	}
	return &corev1.Affinity{PodAffinity: a.PodAffinity, PodAntiAffinity: a.PodAntiAffinity}
}
