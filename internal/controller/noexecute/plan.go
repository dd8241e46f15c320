package noexecute

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
)

// longest is a toleration, in seconds, that outlasts any pod and still fits a time.Duration.
const longest = 100 * 365 * 24 * 60 * 60

// timedTaint is a NoExecute taint, with the time from which tolerations of it count.
type timedTaint struct {
	corev1.Taint
	since time.Time
}

// retime returns the NoExecute taints among those given. One that was known keeps its time. A new
// one counts from when it says that it was added, but never from before earliest or after now.
func retime(known []timedTaint, taints []corev1.Taint, earliest, now time.Time) []timedTaint {
	var timed []timedTaint
	for _, taint := range taints {
		if taint.Effect != corev1.TaintEffectNoExecute {
			continue
		}
		since := now
		if i := slices.IndexFunc(known, func(k timedTaint) bool { return sameTrouble(k.Key, taint.Key) }); i >= 0 {
			since = known[i].since
		} else if added := taint.TimeAdded; added != nil && added.After(earliest) && added.Time.Before(now) {
			since = added.Time
		}
		timed = append(timed, timedTaint{taint, since})
	}
	return timed
}

// sameTrouble keeps a node that flaps between not ready and unreachable from holding its pods for ever.
func sameTrouble(a, b string) bool {
	ailing := func(key string) bool { return key == corev1.TaintNodeNotReady || key == corev1.TaintNodeUnreachable }
	return a == b || ailing(a) && ailing(b)
}

// deadline returns when a pod must leave and for which taint, or the zero time if it may stay.
// arrived is when it came to the node. Of a pod's tolerations, the first that matches decides.
func deadline(pod *corev1.Pod, taints []timedTaint, arrived time.Time) (at time.Time, cause corev1.Taint) {
	for _, taint := range taints {
		end := taint.since
		if arrived.After(end) {
			end = arrived
		}
		// The logger serves only numeric operators, which the API refuses.
		i := slices.IndexFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.ToleratesTaint(klog.Logger{}, &taint.Taint, false)
		})
		if i >= 0 {
			seconds := pod.Spec.Tolerations[i].TolerationSeconds
			if seconds == nil {
				continue
			}
			end = end.Add(time.Duration(min(max(*seconds, 0), longest)) * time.Second)
		}
		if at.IsZero() || end.Before(at) {
			at, cause = end, taint.Taint
		}
	}
	return at, cause
}
