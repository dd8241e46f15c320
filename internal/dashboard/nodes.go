package dashboard

import (
	"context"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-run/proa/internal/controller/podstate"
	"github.com/proa-run/proa/internal/explain/diagnose"
	"github.com/proa-run/proa/internal/nodestate"
	"github.com/proa-run/proa/internal/scheduling/model"
)

// room is how much of a resource pods have requested: CPU in thousandths, and memory in bytes.
type room struct {
	Used int64 `json:"used"`
	Has  int64 `json:"has"`
}

type nodeRow struct {
	diagnose.Ref
	Health health   `json:"health"`
	Status string   `json:"status"`
	CPU    room     `json:"cpu"`
	Memory room     `json:"memory"`
	Slots  room     `json:"slots"`
	Pods   []podRow `json:"pods"`

	pods []*corev1.Pod
}

func (n *nodeRow) words() string { return n.Name + " " + n.Status }
func (n *nodeRow) unwell() bool  { return n.Health.unwell() }

func rowOfNode(node *corev1.Node) *nodeRow {
	has := node.Status.Allocatable
	row := &nodeRow{
		Ref: diagnose.RefOf(node), Health: unwell, Status: "NotReady", Pods: []podRow{},
		CPU: room{Has: has.Cpu().MilliValue()}, Memory: room{Has: has.Memory().Value()}, Slots: room{Has: has.Pods().Value()},
	}
	if nodestate.Ready(node) {
		row.Health, row.Status = well, "Ready"
	}
	for _, c := range node.Status.Conditions {
		if strings.HasSuffix(string(c.Type), "Pressure") && c.Status == corev1.ConditionTrue {
			row.Health, row.Status = unwell, row.Status+", "+string(c.Type)
		}
	}
	if node.Spec.Unschedulable {
		if row.Status += ", cordoned"; row.Health == well {
			row.Health = waiting
		}
	}
	return row
}

func (s *Server) nodes(ctx context.Context, query url.Values) (any, error) {
	var left unread
	var rows []*nodeRow
	byName := map[string]*nodeRow{}
	for _, node := range s.list(ctx, nodesResource, false, &left) {
		rows = append(rows, rowOfNode(node.(*corev1.Node)))
		byName[node.GetName()] = rows[len(rows)-1]
	}
	for _, obj := range s.list(ctx, podsResource, true, &left) {
		if pod := obj.(*corev1.Pod); byName[pod.Spec.NodeName] != nil && !podstate.Terminal(pod) {
			byName[pod.Spec.NodeName].pods = append(byName[pod.Spec.NodeName].pods, pod)
		}
	}
	if s.Namespace != "" {
		left = append(left, "only the pods of the namespace "+s.Namespace+" are counted")
	}
	shown := tabulate(rows, query, left)
	for _, row := range shown.Rows {
		for _, pod := range row.pods {
			requests := model.NewPod(pod).Requests
			row.CPU.Used, row.Memory.Used, row.Slots.Used = row.CPU.Used+requests.CPU, row.Memory.Used+requests.Memory, row.Slots.Used+1
			row.Pods = append(row.Pods, rowOfPod(pod))
		}
	}
	return shown, nil
}
