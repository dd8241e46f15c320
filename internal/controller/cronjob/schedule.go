package cronjob

import (
	"fmt"
	"sort"
	"time"
	_ "time/tzdata" // for machines that have no zone files

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
)

// schedule is a cron expression in its time zone.
type schedule struct {
	times cron.Schedule
	zone  *time.Location
}

// scheduleOf returns the reason of an Event along with an error.
func scheduleOf(cj *batchv1.CronJob) (s schedule, reason string, err error) {
	s.zone = time.Local
	if name := cj.Spec.TimeZone; name != nil {
		if s.zone, err = time.LoadLocation(*name); err != nil {
			return s, "UnknownTimeZone", err
		}
	}
	if s.times, err = cron.ParseStandard(cj.Spec.Schedule); err != nil {
		return s, "UnparseableSchedule", fmt.Errorf("schedule %q: %w", cj.Spec.Schedule, err)
	}
	return s, "", nil
}

// after returns the first time after t, or zero if there is none within five years.
func (s schedule) after(t time.Time) time.Time { return s.times.Next(t.In(s.zone)) }

// latest returns the last time that is after since and not after now, or zero. It bisects, as a
// CronJob that was suspended for years may have missed millions.
func (s schedule) latest(since, now time.Time) time.Time {
	hasCome := func(t time.Time) bool { return !t.IsZero() && !t.After(now) }
	if !hasCome(s.after(since)) {
		return time.Time{}
	}
	if every, relative := s.times.(cron.ConstantDelaySchedule); relative {
		return since.Add(now.Sub(since).Truncate(every.Delay)).In(s.zone)
	}
	plus := func(seconds int) time.Time { return since.Add(time.Duration(seconds) * time.Second) }
	last := sort.Search(int(now.Sub(since)/time.Second), func(seconds int) bool { return !hasCome(s.after(plus(seconds))) })
	return s.after(plus(last - 1))
}

// exceeds reports whether more than n times are after since and not after now.
func (s schedule) exceeds(n int, since, now time.Time) bool {
	for range n + 1 {
		if since = s.after(since); since.IsZero() || since.After(now) {
			return false
		}
	}
	return true
}
