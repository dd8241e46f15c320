package model

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Matcher selects pods by their namespace and their labels.
type Matcher struct {
	Selector   labels.Selector
	namespaces []string
	// namespaceSelector adds to namespaces. It may be nil.
	namespaceSelector labels.Selector
	// living leaves out pods that are being deleted.
	living bool
	key    string
}

// Peers returns the matcher that spreading counts with: living pods of one namespace.
func Peers(namespace string, selector labels.Selector) *Matcher {
	return &Matcher{Selector: selector, namespaces: []string{namespace}, living: true, key: "living|" + namespace + "|" + SelectorText(selector)}
}

// Selector parses a selector. One that is missing or not valid selects nothing.
func Selector(s *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// SelectorText words a selector. No two that differ in meaning get the same words.
func SelectorText(s labels.Selector) string {
	if _, selects := s.Requirements(); !selects {
		return "<no selector>"
	}
	return cmp.Or(s.String(), "<any labels>")
}

// Matches reports whether m selects a pod.
func (c *Cluster) Matches(m *Matcher, p *Pod) bool {
	obj := p.Object
	if m.living && obj.DeletionTimestamp != nil {
		return false
	}
	near := slices.Contains(m.namespaces, obj.Namespace) ||
		m.namespaceSelector != nil && m.namespaceSelector.Matches(labels.Set(c.namespaces[obj.Namespace]))
	return near && m.Selector.Matches(labels.Set(obj.Labels))
}

// MatchesAll reports whether every matcher selects a pod.
func (c *Cluster) MatchesAll(matchers []*Matcher, p *Pod) bool {
	for _, m := range matchers {
		if !c.Matches(m, p) {
			return false
		}
	}
	return true
}

// TermKind says what a pod wants of the pods that a term selects.
type TermKind int

// The kinds of term.
const (
	RequiredAffinity TermKind = iota
	RequiredAntiAffinity
	// Preferred has a weight, which is negative for anti-affinity.
	Preferred
)

// Term is one term of a pod's affinity or anti-affinity to other pods.
type Term struct {
	Kind        TermKind
	Weight      int32
	TopologyKey string
	Matcher     *Matcher
	key         string
}

func termsOf(obj *corev1.Pod) (terms []*Term) {
	affinity := obj.Spec.Affinity
	if affinity == nil {
		return nil
	}
	add := func(kind TermKind, required []corev1.PodAffinityTerm, sign int32, preferred []corev1.WeightedPodAffinityTerm) {
		for i := range required {
			terms = append(terms, newTerm(kind, 0, obj.Namespace, &required[i]))
		}
		for i := range preferred {
			terms = append(terms, newTerm(Preferred, sign*preferred[i].Weight, obj.Namespace, &preferred[i].PodAffinityTerm))
		}
	}
	if a := affinity.PodAffinity; a != nil {
		add(RequiredAffinity, a.RequiredDuringSchedulingIgnoredDuringExecution, 1, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		add(RequiredAntiAffinity, a.RequiredDuringSchedulingIgnoredDuringExecution, -1, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return terms
}

func newTerm(kind TermKind, weight int32, namespace string, term *corev1.PodAffinityTerm) *Term {
	m := &Matcher{Selector: Selector(term.LabelSelector), namespaces: term.Namespaces}
	if term.NamespaceSelector != nil {
		m.namespaceSelector = Selector(term.NamespaceSelector)
		m.key = SelectorText(m.namespaceSelector)
	} else if len(m.namespaces) == 0 {
		m.namespaces = []string{namespace}
	}
	m.key = "any|" + m.key + "|" + strings.Join(m.namespaces, ",") + "|" + SelectorText(m.Selector)
	key := strconv.Itoa(int(kind)) + "|" + strconv.Itoa(int(weight)) + "|" + term.TopologyKey + "|" + m.key
	return &Term{Kind: kind, Weight: weight, TopologyKey: term.TopologyKey, Matcher: m, key: key}
}
