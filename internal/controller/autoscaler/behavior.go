package autoscaler

import (
	"math"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"
)

const (
	defaultTolerance  = 0.1
	defaultDownWindow = 300
	// longestPolicy is the longest period that the API allows a scaling policy.
	longestPolicy = 30 * time.Minute
)

// mark is a number of replicas, or a change of it, at a time.
type mark struct {
	at       time.Time
	replicas int32
}

// history is what an autoscaler remembers. After a restart it begins with the size that it finds,
// so that a restart never hastens scaling down.
type history struct {
	proposals []mark
	changes   []mark
}

// behavior is an autoscaler's rules for both directions.
type behavior struct {
	up, down autoscalingv2.HPAScalingRules
}

func behaviorOf(spec autoscalingv2.HorizontalPodAutoscalerSpec) behavior {
	stated := ptr.Deref(spec.Behavior, autoscalingv2.HorizontalPodAutoscalerBehavior{})
	return behavior{ptr.Deref(stated.ScaleUp, autoscalingv2.HPAScalingRules{}), ptr.Deref(stated.ScaleDown, autoscalingv2.HPAScalingRules{})}
}

func (b behavior) tolerance() tolerance {
	of := func(rules autoscalingv2.HPAScalingRules) float64 {
		if rules.Tolerance == nil {
			return defaultTolerance
		}
		return rules.Tolerance.AsApproximateFloat64()
	}
	return tolerance{down: of(b.down), up: of(b.up)}
}

// stabilise goes up only as far as every recent proposal did, and likewise down. It records proposal.
func (h *history) stabilise(b behavior, current, proposal int32, now time.Time) int32 {
	upSince := now.Add(-seconds(ptr.Deref(b.up.StabilizationWindowSeconds, 0)))
	downSince := now.Add(-seconds(ptr.Deref(b.down.StabilizationWindowSeconds, defaultDownWindow)))
	h.proposals = slices.DeleteFunc(h.proposals, func(m mark) bool { return !m.at.After(upSince) && !m.at.After(downSince) })
	floor, ceiling := proposal, proposal
	for _, m := range h.proposals {
		if m.at.After(upSince) {
			floor = min(floor, m.replicas)
		}
		if m.at.After(downSince) {
			ceiling = max(ceiling, m.replicas)
		}
	}
	h.proposals = append(h.proposals, mark{now, proposal})
	return min(max(current, floor), ceiling)
}

// resized records a change that was made.
func (h *history) resized(by int32, now time.Time) {
	h.changes = slices.DeleteFunc(h.changes, func(m mark) bool { return now.Sub(m.at) > longestPolicy })
	h.changes = append(h.changes, mark{now, by})
}

// most returns how far the policies let the workload grow now. Without any, it may double.
func (h *history) most(b behavior, current int32, now time.Time) int32 {
	if len(b.up.Policies) == 0 {
		return max(clamp32(2*float64(current)), 4)
	}
	return clamp32(float64(current) + h.room(b.up, +1, current, now))
}

// least returns how far the policies let the workload shrink now.
func (h *history) least(b behavior, current int32, now time.Time) int32 {
	if len(b.down.Policies) == 0 {
		return 0
	}
	return clamp32(float64(current) - h.room(b.down, -1, current, now))
}

// room returns by how many replicas the rules let a workload move in a direction, 1 or -1. A policy
// measures from the size at the start of its period.
func (h *history) room(rules autoscalingv2.HPAScalingRules, direction float64, current int32, now time.Time) float64 {
	var rooms []float64
	for _, policy := range rules.Policies {
		var moved float64
		for _, m := range h.changes {
			if now.Sub(m.at) < seconds(policy.PeriodSeconds) {
				moved += float64(m.replicas)
			}
		}
		allowed := float64(policy.Value)
		if policy.Type == autoscalingv2.PercentScalingPolicy {
			allowed = math.Ceil((float64(current) - moved) * allowed / 100)
		}
		rooms = append(rooms, max(allowed-direction*moved, 0))
	}
	switch ptr.Deref(rules.SelectPolicy, autoscalingv2.MaxChangePolicySelect) {
	case autoscalingv2.DisabledPolicySelect:
		return 0
	case autoscalingv2.MinChangePolicySelect:
		return slices.Min(rooms)
	default:
		return slices.Max(rooms)
	}
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }
