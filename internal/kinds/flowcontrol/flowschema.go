// Package flowcontrol holds the kinds of the flowcontrol.apiserver.k8s.io group, which share out
// an API server's capacity.
package flowcontrol

import (
	"cmp"
	"strings"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
)

const unused = "API priority and fairness"

// FlowSchema assigns the requests that it matches to a priority level.
func FlowSchema() *kinds.Kind {
	type flowSchema = *flowcontrolv1.FlowSchema
	return kinds.Define(kinds.Names{
		GroupVersion: flowcontrolv1.SchemeGroupVersion, Kind: "FlowSchema", Plural: "flowschemas",
	}, kinds.Rules[flowSchema]{
		Default:    func(s flowSchema) { s.Spec.MatchingPrecedence = cmp.Or(s.Spec.MatchingPrecedence, 1000) },
		Generation: kinds.SpecChanged[flowSchema],
		Validate:   check.Rule(validateSchema),
		Warn:       check.KindNotActedOn[flowSchema](unused),
		Status: &kinds.Part[flowSchema]{Prepare: check.KeepMetadata[flowSchema], Validate: check.Rule(func(root check.Field, s, _ flowSchema) {
			seen := check.Seen[string]{}
			for at, c := range check.Items(root.Child("status", "conditions"), s.Status.Conditions) {
				validateConditionType(at.Child("type"), string(c.Type), seen)
			}
		})},
		Columns: append(cell.Named(
			kinds.Text("PriorityLevel", "The level that it assigns.", func(s flowSchema) string { return s.Spec.PriorityLevelConfiguration.Name }),
			cell.CountAsString("MatchingPrecedence", "Of the schemas that match, the lowest wins.", func(s flowSchema) int { return int(s.Spec.MatchingPrecedence) }),
			kinds.Text("DistinguisherMethod", "How it tells flows apart.", distinguisherCell)),
			kinds.Text("MissingPL", "Whether its level is missing.", danglingCell),
		),
	})
}

func validateConditionType(at check.Field, kind string, seen check.Seen[string]) {
	check.Required(at, kind)
	seen.Unique(at, kind)
}

func validateSchema(root check.Field, s, _ *flowcontrolv1.FlowSchema) {
	at, spec := root.Child("spec"), &s.Spec
	precedence := at.Child("matchingPrecedence")
	check.Range(precedence, spec.MatchingPrecedence, 1, flowcontrolv1.FlowSchemaMaxMatchingPrecedence)
	if spec.MatchingPrecedence == 1 && s.Name != flowcontrolv1.FlowSchemaNameExempt {
		precedence.Invalid(1, `is kept for the schema "exempt"`)
	}
	if method := spec.DistinguisherMethod; method != nil {
		check.Enum(at.Child("distinguisherMethod", "type"), method.Type,
			flowcontrolv1.FlowDistinguisherMethodByNamespaceType, flowcontrolv1.FlowDistinguisherMethodByUserType)
	}
	check.RequiredAs(at.Child("priorityLevelConfiguration", "name"), spec.PriorityLevelConfiguration.Name, check.DNSSubdomain)
	for at, rule := range check.Items(at.Child("rules"), spec.Rules) {
		validateRule(at, rule)
	}
	if fixed := fixedSchema(s.Name); fixed != nil && !check.Same(spec, fixed) {
		at.Invalid(field.OmitValueType{}, "the schema %q is built in, and its spec is fixed", s.Name)
	}
}

// fixedSchema returns the spec that a schema of this name must have, if there is one.
func fixedSchema(name string) *flowcontrolv1.FlowSchemaSpec {
	all := []string{"*"}
	spec := &flowcontrolv1.FlowSchemaSpec{PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: name}}
	var groups []string
	switch name {
	case flowcontrolv1.FlowSchemaNameExempt:
		spec.MatchingPrecedence, groups = 1, []string{"system:masters"}
	case flowcontrolv1.FlowSchemaNameCatchAll:
		spec.MatchingPrecedence, groups = flowcontrolv1.FlowSchemaMaxMatchingPrecedence, []string{"system:unauthenticated", "system:authenticated"}
		spec.DistinguisherMethod = &flowcontrolv1.FlowDistinguisherMethod{Type: flowcontrolv1.FlowDistinguisherMethodByUserType}
	default:
		return nil
	}
	rule := flowcontrolv1.PolicyRulesWithSubjects{
		ResourceRules:    []flowcontrolv1.ResourcePolicyRule{{Verbs: all, APIGroups: all, Resources: all, Namespaces: all, ClusterScope: true}},
		NonResourceRules: []flowcontrolv1.NonResourcePolicyRule{{Verbs: all, NonResourceURLs: all}},
	}
	for _, group := range groups {
		rule.Subjects = append(rule.Subjects, flowcontrolv1.Subject{Kind: flowcontrolv1.SubjectKindGroup, Group: &flowcontrolv1.GroupSubject{Name: group}})
	}
	spec.Rules = append(spec.Rules, rule)
	return spec
}

func validateRule(at check.Field, rule flowcontrolv1.PolicyRulesWithSubjects) {
	check.NotEmpty(at.Child("subjects"), rule.Subjects)
	for at, subject := range check.Items(at.Child("subjects"), rule.Subjects) {
		validateSubject(at, subject)
	}
	if len(rule.ResourceRules)+len(rule.NonResourceRules) == 0 {
		at.Required("a rule needs resourceRules or nonResourceRules")
	}
	for at, r := range check.Items(at.Child("resourceRules"), rule.ResourceRules) {
		validateVerbs(at.Child("verbs"), r.Verbs)
		check.ItemsOrWildcard(at.Child("apiGroups"), r.APIGroups)
		check.ItemsOrWildcard(at.Child("resources"), r.Resources)
		if list := at.Child("namespaces"); (len(r.Namespaces) > 0 || !r.ClusterScope) && check.ItemsOrWildcard(list, r.Namespaces) {
			for at, namespace := range check.Items(list, r.Namespaces) {
				check.DNSLabel(at, namespace)
			}
		}
	}
	for at, r := range check.Items(at.Child("nonResourceRules"), rule.NonResourceRules) {
		validateVerbs(at.Child("verbs"), r.Verbs)
		validateURLs(at.Child("nonResourceURLs"), r.NonResourceURLs)
	}
}

func validateVerbs(list check.Field, verbs []string) {
	if check.ItemsOrWildcard(list, verbs) {
		for _, verb := range verbs {
			check.Enum(list, verb, "create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch")
		}
	}
}

func validateURLs(list check.Field, patterns []string) {
	if !check.ItemsOrWildcard(list, patterns) {
		return
	}
	for at, pattern := range check.Items(list, patterns) {
		if !strings.HasPrefix(pattern, "/") || strings.Contains(pattern, "//") || strings.ContainsAny(strings.TrimSuffix(pattern, "/*"), " *") {
			at.Invalid(pattern, "must be a path such as /healthz or /healthz/*, without spaces or empty segments")
		}
	}
}

func validateSubject(at check.Field, s flowcontrolv1.Subject) {
	if !check.Enum(at.Child("kind"), s.Kind, flowcontrolv1.SubjectKindGroup, flowcontrolv1.SubjectKindServiceAccount, flowcontrolv1.SubjectKindUser) {
		return
	}
	chosen := func(name string, kind flowcontrolv1.SubjectKind, set bool) bool {
		check.Absent(at.Child(name), set && kind != s.Kind, "needs the kind "+string(kind))
		return kind == s.Kind && check.Required(at.Child(name), set)
	}
	if chosen("user", flowcontrolv1.SubjectKindUser, s.User != nil) {
		check.Required(at.Child("user", "name"), s.User.Name)
	}
	if chosen("group", flowcontrolv1.SubjectKindGroup, s.Group != nil) {
		check.Required(at.Child("group", "name"), s.Group.Name)
	}
	if chosen("serviceAccount", flowcontrolv1.SubjectKindServiceAccount, s.ServiceAccount != nil) {
		check.RequiredAs(at.Child("serviceAccount", "namespace"), s.ServiceAccount.Namespace, check.DNSLabel)
		if s.ServiceAccount.Name != flowcontrolv1.NameAll {
			check.RequiredAs(at.Child("serviceAccount", "name"), s.ServiceAccount.Name, check.DNSSubdomain)
		}
	}
}

func distinguisherCell(s *flowcontrolv1.FlowSchema) string {
	if s.Spec.DistinguisherMethod == nil {
		return cell.None
	}
	return string(s.Spec.DistinguisherMethod.Type)
}

func danglingCell(s *flowcontrolv1.FlowSchema) string {
	for _, c := range s.Status.Conditions {
		if c.Type == flowcontrolv1.FlowSchemaConditionDangling {
			return string(c.Status)
		}
	}
	return "?"
}
