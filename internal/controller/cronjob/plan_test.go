package cronjob

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// midnight is shortly before New York's clocks go forward, at 07:00 UTC.
var midnight = time.Date(2030, 3, 10, 0, 0, 0, 0, time.UTC)

func cronJob(schedule string, edits ...func(*batchv1.CronJobSpec)) *batchv1.CronJob {
	cj := &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Name: "tick", CreationTimestamp: metav1.NewTime(midnight)},
		Spec:       batchv1.CronJobSpec{Schedule: schedule, TimeZone: ptr.To("UTC"), SuccessfulJobsHistoryLimit: ptr.To[int32](1)},
	}
	for _, edit := range edits {
		edit(&cj.Spec)
	}
	return cj
}

func zone(name string) func(*batchv1.CronJobSpec) {
	return func(spec *batchv1.CronJobSpec) { spec.TimeZone = &name }
}

func forbid(spec *batchv1.CronJobSpec)  { spec.ConcurrencyPolicy = batchv1.ForbidConcurrent }
func replace(spec *batchv1.CronJobSpec) { spec.ConcurrencyPolicy = batchv1.ReplaceConcurrent }
func prompt(spec *batchv1.CronJobSpec)  { spec.StartingDeadlineSeconds = ptr.To[int64](60) }

// runOf returns the Job of an hour after midnight.
func runOf(hour time.Duration, ending batchv1.JobConditionType) *batchv1.Job {
	j := newJob(cronJob(""), midnight.Add(hour*time.Hour))
	j.UID, j.CreationTimestamp = types.UID(j.Name), metav1.NewTime(scheduledFor(j))
	j.Status.Conditions = []batchv1.JobCondition{{Type: ending, Status: corev1.ConditionTrue}}
	return j
}

func describe(s step) string {
	const clock = "15:04"
	var parts []string
	for _, event := range s.events {
		parts = append(parts, event.Reason)
	}
	for _, j := range append(s.prune, s.replace...) {
		parts = append(parts, "delete "+scheduledFor(j).UTC().Format(clock))
	}
	if s.create != nil {
		parts = append(parts, "start "+scheduledFor(s.create).UTC().Format(clock))
	}
	if !s.next.IsZero() {
		parts = append(parts, "next "+s.next.UTC().Format(clock))
	}
	return strings.Join(parts, ", ")
}

func TestPlan(t *testing.T) {
	manual := runOf(0, "")
	manual.Annotations = nil
	for _, c := range []struct {
		name  string
		cj    *batchv1.CronJob
		jobs  []*batchv1.Job
		after time.Duration
		want  string
	}{
		{"not yet", cronJob("@hourly"), nil, time.Hour - time.Millisecond, "next 01:00"},
		{"on the dot", cronJob("@hourly"), nil, time.Hour, "start 01:00, next 02:00"},
		{"only the latest of several", cronJob("@hourly"), nil, 200 * time.Minute, "start 03:00, next 04:00"},
		{"of millions", cronJob("* * * * *"), nil, 20 * 365 * 24 * time.Hour, "TooManyMissedTimes, start 00:00, next 00:01"},
		{"an interval keeps its phase", cronJob("@every 50m"), nil, 2 * time.Hour, "start 01:40, next 02:30"},
		{"a zone", cronJob("0 6 * * *", zone("Asia/Kolkata")), nil, time.Hour, "start 00:30, next 00:30"},
		{"a zone whose clocks change", cronJob("0 1,4 * * *", zone("America/New_York")), nil, 6 * time.Hour, "start 06:00, next 08:00"},
		{"an unknown zone", cronJob("@hourly", zone("Mars/Olympus")), nil, time.Hour, "UnknownTimeZone"},
		{"no schedule", cronJob("often"), nil, time.Hour, "UnparseableSchedule"},
		{"a day that never comes", cronJob("0 0 31 2 *"), nil, time.Hour, "InvalidSchedule"},
		{"just in time", cronJob("@hourly", prompt), nil, 61 * time.Minute, "start 01:00, next 02:00"},
		{"too late", cronJob("@hourly", prompt), nil, 62 * time.Minute, "MissSchedule, next 02:00"},
		{"a start that the status missed is not repeated", cronJob("@hourly", replace), []*batchv1.Job{runOf(1, "")}, time.Hour, "next 02:00"},
		{"forbid", cronJob("@hourly", forbid), []*batchv1.Job{runOf(1, "")}, 2 * time.Hour, "JobAlreadyActive, next 03:00"},
		{"a user's Job forbids nothing", cronJob("@hourly", forbid), []*batchv1.Job{manual}, time.Hour, "start 01:00, next 02:00"},
		{"replace", cronJob("@hourly", replace), []*batchv1.Job{runOf(1, "")}, 2 * time.Hour, "delete 01:00, start 02:00, next 03:00"},
		{"history", cronJob("@hourly"), []*batchv1.Job{runOf(3, "Complete"), runOf(2, "Failed"), runOf(1, "Complete")}, 3 * time.Hour, "delete 01:00, next 04:00"},
	} {
		if got := describe(plan(c.cj, c.jobs, midnight.Add(c.after))); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestBisectingFindsWhatSteppingDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, text := range []string{"*/7 * * * *", "30 2 * * *", "* 9 * * 1", "0 0 1 * *"} {
		times, _, err := scheduleOf(cronJob(text, zone("America/New_York")))
		if err != nil {
			t.Fatal(err)
		}
		for range 50 {
			since := midnight.Add(-time.Duration(random.IntN(3*24*3600)) * time.Second)
			now := since.Add(time.Duration(random.Int64N(int64(1) << (34 + random.IntN(18)))))
			var want time.Time
			for next := times.after(since); !next.After(now); next = times.after(next) {
				want = next
			}
			if got := times.latest(since, now); !got.Equal(want) {
				t.Errorf("%q from %v to %v: got %v, want %v", text, since, now, got, want)
			}
		}
	}
}
