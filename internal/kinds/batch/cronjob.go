package batch

import (
	"path"
	"strings"
	"time"
	_ "time/tzdata" // A schedule's time zone must not depend on the files of the server's machine.

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/kinds"
	"github.com/proa-run/proa/internal/kinds/cell"
	"github.com/proa-run/proa/internal/kinds/check"
	"github.com/proa-run/proa/internal/kinds/podspec"
)

// CronJob starts jobs on a schedule.
func CronJob() *kinds.Kind {
	template := func(c *batchv1.CronJob) *corev1.PodTemplateSpec { return &c.Spec.JobTemplate.Spec.Template }
	return kinds.Define(kinds.Names{
		GroupVersion: batchv1.SchemeGroupVersion, Kind: "CronJob", Plural: "cronjobs",
		ShortNames: []string{"cj"}, Categories: []string{"all"}, Namespaced: true,
	}, kinds.Rules[*batchv1.CronJob]{
		Default:    defaultCronJob,
		Generation: kinds.SpecChanged[*batchv1.CronJob],
		Validate:   check.Rule(validateCronJob),
		Warn:       podspec.WorkloadWarnings(template, "spec", "jobTemplate", "spec", "template"),
		Status:     &kinds.Part[*batchv1.CronJob]{},
		Columns: append(cell.Named(
			kinds.Text("Schedule", "When jobs start, in the form of cron.", func(c *batchv1.CronJob) string { return c.Spec.Schedule }),
			kinds.Text("Timezone", "The time zone of the schedule.", func(c *batchv1.CronJob) string { return cell.Or(c.Spec.TimeZone, cell.None) }),
			kinds.Column[*batchv1.CronJob]{Name: "Suspend", Type: "boolean", Description: "Whether new jobs are held back.", Cell: suspendCell},
			kinds.Count("Active", "The jobs that are running.", func(c *batchv1.CronJob) int { return len(c.Status.Active) }),
			kinds.Column[*batchv1.CronJob]{Name: "Last Schedule", Description: "The time since a job was last started.", Cell: lastScheduleCell},
		),
			podspec.ContainersColumn(template).OnlyWide(), podspec.ImagesColumn(template).OnlyWide(),
			podspec.SelectorColumn(func(c *batchv1.CronJob) *metav1.LabelSelector { return c.Spec.JobTemplate.Spec.Selector }),
		),
	})
}

func defaultCronJob(c *batchv1.CronJob) {
	defaultJobTemplate(&c.Spec.JobTemplate.Spec)
	check.Fill(&c.Spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
	check.Default(&c.Spec.Suspend, false)
	check.Default(&c.Spec.SuccessfulJobsHistoryLimit, 3)
	check.Default(&c.Spec.FailedJobsHistoryLimit, 1)
}

func validateCronJob(root check.Field, c, old *batchv1.CronJob) {
	const maxName = 52
	if len(c.Name) > maxName {
		root.Child("metadata", "name").Invalid(c.Name, "can have at most %d characters, as the names of its jobs add a time", maxName)
	}
	at, spec := root.Child("spec"), &c.Spec
	check.RequiredAs(at.Child("schedule"), spec.Schedule, validateSchedule)
	if old == nil || !ptr.Equal(spec.TimeZone, old.Spec.TimeZone) {
		check.Optional(at.Child("timeZone"), spec.TimeZone, validateTimeZone)
	}
	check.RequiredEnum(at.Child("concurrencyPolicy"), spec.ConcurrencyPolicy, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
	check.Optional(at.Child("startingDeadlineSeconds"), spec.StartingDeadlineSeconds, check.NonNegative)
	check.Optional(at.Child("successfulJobsHistoryLimit"), spec.SuccessfulJobsHistoryLimit, check.NonNegative)
	check.Optional(at.Child("failedJobsHistoryLimit"), spec.FailedJobsHistoryLimit, check.NonNegative)

	at, job := at.Child("jobTemplate", "spec"), &spec.JobTemplate.Spec
	validateJobSpec(at, job)
	if job.Selector != nil {
		at.Child("selector").Invalid(job.Selector, "each job gets a selector of its own; leave it out")
	}
	if ptr.Deref(job.ManualSelector, false) {
		at.Child("manualSelector").NotSupported(true, "false")
	}
}

func validateSchedule(at check.Field, schedule string) bool {
	// This comes first because the parser panics on a zone with no schedule after it.
	if strings.Contains(schedule, "TZ") {
		at.Invalid(schedule, "cannot name a time zone; set spec.timeZone")
		return false
	}
	_, err := cron.ParseStandard(schedule)
	if err != nil {
		at.Invalid(schedule, `must be like "30 4 * * mon" or "@daily": %v`, err)
	}
	return err == nil
}

func validateTimeZone(at check.Field, zone string) bool {
	// The library also takes "", "Local" and paths with dots or doubled slashes.
	named := zone != "" && !strings.EqualFold(zone, "Local") && !strings.Contains(zone, ".") && path.Clean(zone) == zone
	if _, err := time.LoadLocation(zone); err != nil || !named {
		at.Invalid(zone, `must be a zone of the IANA database, such as "Europe/Lisbon" or "Etc/UTC"`)
		return false
	}
	return true
}

func suspendCell(c *batchv1.CronJob, _ time.Time) any {
	if ptr.Deref(c.Spec.Suspend, false) {
		return "True"
	}
	return "False"
}

func lastScheduleCell(c *batchv1.CronJob, now time.Time) any {
	if last := c.Status.LastScheduleTime; last != nil {
		return kinds.Since(*last, now)
	}
	return cell.None
}
