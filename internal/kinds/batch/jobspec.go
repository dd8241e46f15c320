package batch

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

// This file holds what a Job and a CronJob's template of one share.

// defaultJobTemplate fills in the parts of a spec that get defaults inside a CronJob too, and
// drops its alpha fields.
func defaultJobTemplate(spec *batchv1.JobSpec) {
	podspec.DefaultTemplate(&spec.Template)
	spec.Scheduling = nil
	if spec.PodFailurePolicy == nil {
		return
	}
	check.NilIfEmpty(&spec.PodFailurePolicy.Rules)
	for _, rule := range spec.PodFailurePolicy.Rules {
		for i := range rule.OnPodConditions {
			check.Fill(&rule.OnPodConditions[i].Status, corev1.ConditionTrue)
		}
	}
}

func isIndexed(spec *batchv1.JobSpec) bool {
	return ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion
}

const needsIndexes = "applies only with completionMode: Indexed"

func validateJobSpec(at check.Field, spec *batchv1.JobSpec) {
	check.Optional(at.Child("parallelism"), spec.Parallelism, check.NonNegative)
	check.Optional(at.Child("completions"), spec.Completions, check.NonNegative)
	check.Optional(at.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, check.NonNegative)
	check.Optional(at.Child("backoffLimit"), spec.BackoffLimit, check.NonNegative)
	check.Optional(at.Child("ttlSecondsAfterFinished"), spec.TTLSecondsAfterFinished, check.NonNegative)
	if manager := spec.ManagedBy; manager != nil {
		at.Add(validation.IsDomainPrefixedPath(at.Child("managedBy").Path(), *manager)...)
		check.MaxLength(at.Child("managedBy"), *manager, 63)
	}
	validateIndexing(at, spec)
	if spec.SuccessPolicy != nil {
		validateSuccessPolicy(at.Child("successPolicy"), spec)
	}
	if spec.PodFailurePolicy != nil {
		validateFailurePolicy(at.Child("podFailurePolicy", "rules"), spec)
		check.OptionalEnum(at.Child("podReplacementPolicy"), spec.PodReplacementPolicy, batchv1.Failed)
	} else {
		check.OptionalEnum(at.Child("podReplacementPolicy"), spec.PodReplacementPolicy, batchv1.Failed, batchv1.TerminatingOrFailed)
	}

	podspec.ValidateTemplate(at.Child("template"), &spec.Template)
	switch at, policy := at.Child("template", "spec", "restartPolicy"), spec.Template.Spec.RestartPolicy; {
	case policy == corev1.RestartPolicyAlways:
		at.Required("a job's pods must end; set OnFailure or Never")
	case policy == corev1.RestartPolicyOnFailure && spec.PodFailurePolicy != nil:
		at.Invalid(policy, "a podFailurePolicy judges failed pods, so it needs Never")
	default:
		check.Enum(at, policy, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	}
}

func validateIndexing(at check.Field, spec *batchv1.JobSpec) {
	perIndexAt, maxFailedAt := at.Child("backoffLimitPerIndex"), at.Child("maxFailedIndexes")
	check.Optional(perIndexAt, spec.BackoffLimitPerIndex, check.NonNegative)
	check.Optional(maxFailedAt, spec.MaxFailedIndexes, check.NonNegative)
	if spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil {
		perIndexAt.Required("maxFailedIndexes counts the indexes that pass this limit")
	}
	switch {
	case !check.OptionalEnum(at.Child("completionMode"), spec.CompletionMode, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion):
	case isIndexed(spec):
		validateIndexLimits(at, spec)
	default:
		if spec.BackoffLimitPerIndex != nil {
			perIndexAt.Invalid(*spec.BackoffLimitPerIndex, needsIndexes)
		}
		if spec.MaxFailedIndexes != nil {
			maxFailedAt.Invalid(*spec.MaxFailedIndexes, needsIndexes)
		}
	}
}

// validateIndexLimits bounds the gaps that the lists of indexes in the status can have, and so
// their length.
func validateIndexLimits(at check.Field, spec *batchv1.JobSpec) {
	limit := int32(100_000)
	if ptr.Deref(spec.Completions, 0) > limit && spec.BackoffLimitPerIndex != nil {
		if spec.MaxFailedIndexes == nil {
			at.Child("maxFailedIndexes").Required("with more than %d completions, backoffLimitPerIndex needs it", limit)
		}
		limit = 10_000
	}
	if spec.Completions == nil {
		at.Child("completions").Required("an Indexed job has one index for each completion")
	}
	if n := ptr.Deref(spec.Parallelism, 0); n > limit {
		at.Child("parallelism").Invalid(n, "can be at most %d in an Indexed job of this size", limit)
	}
	limit = min(limit, ptr.Deref(spec.Completions, limit))
	if n := spec.MaxFailedIndexes; n != nil && *n > limit {
		at.Child("maxFailedIndexes").Invalid(*n, "can be at most %d in a job of this size", limit)
	}
}

const maxRules = 20

func validateSuccessPolicy(at check.Field, spec *batchv1.JobSpec) {
	if !isIndexed(spec) {
		at.Invalid(spec.SuccessPolicy, needsIndexes)
		return
	}
	at, rules := at.Child("rules"), spec.SuccessPolicy.Rules
	check.NotEmpty(at, rules)
	check.MaxItems(at, rules, maxRules)
	for at, rule := range check.Items(at, rules) {
		if rule.SucceededCount == nil && rule.SucceededIndexes == nil {
			at.Required("needs succeededCount, succeededIndexes or both")
		}
		if spec.Completions == nil {
			continue
		}
		candidates := *spec.Completions
		if text := rule.SucceededIndexes; text != nil {
			check.MaxLength(at.Child("succeededIndexes"), *text, 64<<10)
			candidates = validateIndexes(at.Child("succeededIndexes"), *text, *spec.Completions).count()
		}
		if rule.SucceededCount != nil {
			check.Range(at.Child("succeededCount"), *rule.SucceededCount, 0, min(candidates, *spec.Completions))
		}
	}
}

func validateFailurePolicy(at check.Field, spec *batchv1.JobSpec) {
	containers := map[string]bool{}
	for _, c := range slices.Concat(spec.Template.Spec.InitContainers, spec.Template.Spec.Containers) {
		containers[c.Name] = true
	}
	check.MaxItems(at, spec.PodFailurePolicy.Rules, maxRules)
	for at, rule := range check.Items(at, spec.PodFailurePolicy.Rules) {
		check.RequiredEnum(at.Child("action"), rule.Action, batchv1.PodFailurePolicyActionCount,
			batchv1.PodFailurePolicyActionFailIndex, batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionIgnore)
		if rule.Action == batchv1.PodFailurePolicyActionFailIndex && spec.BackoffLimitPerIndex == nil {
			at.Child("action").Invalid(rule.Action, "an index can only fail by itself with backoffLimitPerIndex")
		}
		if check.CountSet(rule.OnExitCodes != nil, len(rule.OnPodConditions) > 0) != 1 {
			at.Invalid(rule, "needs exactly one of onExitCodes and onPodConditions")
		}
		if rule.OnExitCodes != nil {
			validateExitCodes(at.Child("onExitCodes"), rule.OnExitCodes, containers)
		}
		check.MaxItems(at.Child("onPodConditions"), rule.OnPodConditions, 20)
		for at, pattern := range check.Items(at.Child("onPodConditions"), rule.OnPodConditions) {
			check.QualifiedName(at.Child("type"), pattern.Type)
			check.RequiredEnum(at.Child("status"), pattern.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
		}
	}
}

func validateExitCodes(at check.Field, codes *batchv1.PodFailurePolicyOnExitCodesRequirement, containers map[string]bool) {
	check.RequiredEnum(at.Child("operator"), codes.Operator, batchv1.PodFailurePolicyOnExitCodesOpIn, batchv1.PodFailurePolicyOnExitCodesOpNotIn)
	if name := codes.ContainerName; name != nil && !containers[*name] {
		at.Child("containerName").Invalid(*name, "the template has no container of this name")
	}
	at = at.Child("values")
	if len(codes.Values) == 0 || !slices.IsSorted(codes.Values) {
		at.Invalid(codes.Values, "needs one exit code or more, in rising order")
	}
	check.MaxItems(at, codes.Values, 255)
	seen := check.Seen[int32]{}
	for at, code := range check.Items(at, codes.Values) {
		seen.Unique(at, code)
		if code == 0 && codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn {
			at.Invalid(code, "0 is success, which the policy never sees")
		}
	}
}
