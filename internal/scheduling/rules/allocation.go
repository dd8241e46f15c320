package rules

import (
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/proa-run/proa/internal/scheduling/model"
)

// Allocation scores a node by how full the pod would leave it.
type Allocation struct {
	Strategy  configv1.ScoringStrategyType
	Resources []configv1.ResourceSpec
	// Curve is the score, from 0 to 10, by utilisation, for RequestedToCapacityRatio.
	Curve []configv1.UtilizationShapePoint
}

// ask is what a pod wants of one resource that is scored.
type ask struct {
	name           corev1.ResourceName
	amount, weight int64
}

// asks leaves out the special resources that the pod does not use, so that they do not attract it.
func asks(specs []configv1.ResourceSpec, requests *model.Resources) (list []ask, key string) {
	var text []byte
	for _, spec := range specs {
		name := corev1.ResourceName(spec.Name)
		amount := requests.Get(name)
		text = append(strconv.AppendInt(text, amount, 10), ',')
		if amount > 0 || name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
			list = append(list, ask{name, amount, spec.Weight})
		}
	}
	return list, string(text)
}

// Score is a [Score].
func (a *Allocation) Score(c *model.Cluster, p *model.Pod, nodes, out []int32) bool {
	list, key := asks(a.Resources, &p.Weight)
	spreads, packs := a.Strategy == configv1.LeastAllocated, a.Strategy == configv1.MostAllocated
	c.Gather(model.Shape{Scope: model.NodeAndPods, Rule: a, Key: key}, nodes, out, func(n *model.Node) int32 {
		var sum, weights int64
		for i := range list {
			ask := &list[i]
			total := n.Allocatable.Get(ask.name)
			if total == 0 {
				continue
			}
			used := min(n.Weight.Get(ask.name)+ask.amount, total)
			if spreads {
				used = total - used
			}
			score := used * MaxScore / total
			if !spreads && !packs {
				if score = a.onCurve(score); score == 0 {
					continue
				}
			}
			sum, weights = sum+score*ask.weight, weights+ask.weight
		}
		switch {
		case weights == 0:
			return 0
		case spreads || packs:
			return int32(sum) / int32(weights)
		}
		return int32(math.Round(float64(sum) / float64(weights)))
	})
	return true
}

func (a *Allocation) onCurve(percent int64) int64 {
	const scale = MaxScore / 10
	for i, to := range a.Curve {
		if percent > int64(to.Utilization) {
			continue
		}
		if i == 0 {
			return scale * int64(to.Score)
		}
		from := a.Curve[i-1]
		return scale*int64(from.Score) + scale*int64(to.Score-from.Score)*(percent-int64(from.Utilization))/int64(to.Utilization-from.Utilization)
	}
	return scale * int64(a.Curve[len(a.Curve)-1].Score)
}

// Balance prefers the node whose resources the pod would leave most evenly used.
type Balance struct {
	Resources []configv1.ResourceSpec
}

// Score is a [Score].
func (b *Balance) Score(c *model.Cluster, p *model.Pod, nodes, out []int32) bool {
	list, key := asks(b.Resources, &p.Requests)
	var asked int64
	for _, ask := range list {
		asked += ask.amount
	}
	// Pods that ask for nothing would all go to one node, as they never change its balance.
	if asked == 0 {
		return false
	}
	shares := make([]float64, 0, len(list))
	c.Gather(model.Shape{Scope: model.NodeAndPods, Rule: b, Key: key}, nodes, out, func(n *model.Node) int32 {
		shares := shares
		for i := range list {
			if total := n.Allocatable.Get(list[i].name); total > 0 {
				shares = append(shares, float64(min(n.Requested.Get(list[i].name)+list[i].amount, total))/float64(total))
			}
		}
		return int32((1 - deviation(shares)) * MaxScore)
	})
	return true
}

func deviation(values []float64) float64 {
	switch len(values) {
	case 0, 1:
		return 0
	case 2:
		return math.Abs(values[0]-values[1]) / 2
	}
	var mean, squares float64
	for _, v := range values {
		mean += v
	}
	mean /= float64(len(values))
	for _, v := range values {
		squares += (v - mean) * (v - mean)
	}
	return math.Sqrt(squares / float64(len(values)))
}
