// Package batch holds the kinds of the API group batch: work that runs to its end, once or on a
// schedule.
package batch

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

// Job runs pods until enough of them have succeeded.
func Job() *kinds.Kind {
	template := func(j *batchv1.Job) *corev1.PodTemplateSpec { return &j.Spec.Template }
	return kinds.Define(kinds.Names{
		GroupVersion: batchv1.SchemeGroupVersion, Kind: "Job", Plural: "jobs", Categories: []string{"all"}, Namespaced: true,
	}, kinds.Rules[*batchv1.Job]{
		Traits:     kinds.Traits{OrphanByDefault: true},
		Default:    defaultJob,
		Prepare:    prepareJob,
		Generation: kinds.SpecChanged[*batchv1.Job],
		Validate:   check.Rule(validateJob),
		Warn:       podspec.WorkloadWarnings(template, "spec", "template"),
		Status:     &kinds.Part[*batchv1.Job]{Validate: check.Rule(validateJobStatus)},
		Fields: map[string]func(*batchv1.Job) string{
			"status.successful": func(j *batchv1.Job) string { return strconv.Itoa(int(j.Status.Succeeded)) },
		},
		Columns: append(cell.Named(
			kinds.Text("Status", "How far the job is.", jobStateCell),
			kinds.Text("Completions", "The pods that succeeded, of those needed.", jobCompletionsCell),
			kinds.Column[*batchv1.Job]{Name: "Duration", Description: "For how long the job ran.", Cell: jobDurationCell},
		),
			podspec.ContainersColumn(template).OnlyWide(), podspec.ImagesColumn(template).OnlyWide(),
			podspec.SelectorColumn(func(j *batchv1.Job) *metav1.LabelSelector { return j.Spec.Selector }),
		),
	})
}

func defaultJob(job *batchv1.Job) {
	spec := &job.Spec
	defaultJobTemplate(spec)
	if spec.Parallelism == nil {
		spec.Parallelism = new(int32(1))
		check.Default(&spec.Completions, 1)
	}
	if spec.BackoffLimitPerIndex != nil {
		check.Default(&spec.BackoffLimit, math.MaxInt32)
	}
	check.Default(&spec.BackoffLimit, 6)
	if spec.PodFailurePolicy != nil {
		check.Default(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	check.Default(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	check.Default(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	check.Default(&spec.Suspend, false)
	check.Default(&spec.ManualSelector, false)
	shareLabels(job)
}

// shareLabels gives a job without labels the very map of its pods, so that it also gets those
// that prepareJob adds.
func shareLabels(job *batchv1.Job) {
	if len(job.Labels) == 0 {
		job.Labels = job.Spec.Template.Labels
	}
}

// generatedLabels tie pods to their job, under their old names and their new ones.
func generatedLabels(job *batchv1.Job) labels.Set {
	return labels.Set{
		"controller-uid": string(job.UID), batchv1.ControllerUidLabel: string(job.UID),
		"job-name": job.Name, batchv1.JobNameLabel: job.Name,
	}
}

// prepareJob generates a selector that no other job has. What the user set is left for
// validation to judge.
func prepareJob(job, old *batchv1.Job) {
	if old != nil || ptr.Deref(job.Spec.ManualSelector, false) {
		return
	}
	template := &job.Spec.Template.ObjectMeta
	for key, value := range generatedLabels(job) {
		if !metav1.HasLabel(*template, key) {
			metav1.SetMetaDataLabel(template, key, value)
		}
	}
	shareLabels(job)
	check.Default(&job.Spec.Selector, metav1.LabelSelector{})
	selector := job.Spec.Selector
	selector.MatchLabels = labels.Merge(labels.Set{batchv1.ControllerUidLabel: string(job.UID)}, selector.MatchLabels)
}

func validateJob(root check.Field, job, old *batchv1.Job) {
	at, spec := root.Child("spec"), &job.Spec
	validateJobSpec(at, spec)
	check.Required(at.Child("selector"), spec.Selector)
	check.LabelSelector(at.Child("selector"), spec.Selector)
	podspec.ValidateSelects(at.Child("template"), spec.Selector, &spec.Template)
	if spec.Selector != nil && !ptr.Deref(spec.ManualSelector, false) {
		validateGenerated(at, job)
	}
	if completions := ptr.Deref(spec.Completions, 0); isIndexed(spec) && completions > 0 {
		if host := fmt.Sprintf("%s-%d", job.Name, completions-1); len(validation.IsDNS1123Label(host)) > 0 {
			root.Child("metadata", "name").Invalid(job.Name, "a pod would get the host name %q, which is too long or has a dot", host)
		}
	}
	if old != nil {
		validateJobChange(at, spec, old)
	}
}

func validateGenerated(spec check.Field, job *batchv1.Job) {
	const advice = "leave it out, or set manualSelector: true"
	generated := generatedLabels(job)
	for key, want := range generated {
		at := spec.Child("template", "metadata", "labels").Key(key)
		if value, set := job.Spec.Template.Labels[key]; !set {
			at.Required("must stay %q", want)
		} else if value != want {
			at.Invalid(value, "is generated, as %q; %s", want, advice)
		}
	}
	if selector, err := metav1.LabelSelectorAsSelector(job.Spec.Selector); err == nil && !selector.Matches(generated) {
		spec.Child("selector").Invalid(job.Spec.Selector, "is generated; %s", advice)
	}
}

func validateJobChange(at check.Field, spec *batchv1.JobSpec, old *batchv1.Job) {
	was := &old.Spec
	check.Immutable(at.Child("selector"), spec.Selector, was.Selector)
	check.Immutable(at.Child("completionMode"), spec.CompletionMode, was.CompletionMode)
	check.Immutable(at.Child("podFailurePolicy"), spec.PodFailurePolicy, was.PodFailurePolicy)
	check.Immutable(at.Child("successPolicy"), spec.SuccessPolicy, was.SuccessPolicy)
	check.Immutable(at.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex, was.BackoffLimitPerIndex)
	check.Immutable(at.Child("managedBy"), spec.ManagedBy, was.ManagedBy)
	if !isIndexed(spec) {
		check.Immutable(at.Child("completions"), spec.Completions, was.Completions)
	} else if n := spec.Completions; n != nil && !ptr.Equal(n, was.Completions) && !ptr.Equal(n, spec.Parallelism) {
		at.Child("completions").Invalid(*n, "can only change together with parallelism, to the same number")
	}
	template, before := &spec.Template, &was.Template
	// A queue may still decide where a job runs that it has held back from the start.
	if ptr.Deref(was.Suspend, false) && old.Status.StartTime == nil {
		template, before = withoutPlacement(*template), withoutPlacement(*before)
	}
	if !check.Same(template, before) {
		changed := cmp.Or(check.Changed(&template.Spec, &before.Spec), "metadata")
		at.Child("template").Invalid(changed, "field is immutable; delete the job and create it again")
	}
}

func withoutPlacement(t corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	t.Labels, t.Annotations = nil, nil
	t.Spec.NodeSelector, t.Spec.Tolerations, t.Spec.SchedulingGates = nil, nil, nil
	t.Spec.Affinity = podspec.WithoutNodeAffinity(t.Spec.Affinity)
	return &t
}

func jobStateCell(job *batchv1.Job) string {
	switch s := conditionsOf(job); {
	case s.complete:
		return "Complete"
	case s.failed:
		return "Failed"
	case job.DeletionTimestamp != nil:
		return "Terminating"
	case s.suspended:
		return "Suspended"
	case s.failing:
		return "FailureTarget"
	case s.succeeding:
		return "SuccessCriteriaMet"
	}
	return "Running"
}

func jobCompletionsCell(job *batchv1.Job) string {
	text := fmt.Sprintf("%d/%d", job.Status.Succeeded, ptr.Deref(job.Spec.Completions, 1))
	if parallelism := ptr.Deref(job.Spec.Parallelism, 0); job.Spec.Completions == nil && parallelism > 1 {
		return fmt.Sprintf("%s of %d", text, parallelism)
	}
	return text
}

func jobDurationCell(job *batchv1.Job, now time.Time) any {
	if job.Status.StartTime == nil {
		return ""
	}
	if end := job.Status.CompletionTime; end != nil {
		now = end.Time
	}
	return kinds.Since(*job.Status.StartTime, now)
}
