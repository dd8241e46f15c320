package rules

import (
	"fmt"
	"slices"

	"github.com/proa-run/proa/internal/scheduling/model"
)

// Ports keeps two pods from one host port.
func Ports(_ *model.Cluster, p *model.Pod) *Check {
	ports := p.Ports
	if len(ports) == 0 {
		return nil
	}
	return &Check{Shape: model.Shape{Scope: model.NodeAndPods, Rule: "ports", Key: fmt.Sprint(ports)}, Test: func(n *model.Node, why *Reasons) bool {
		fits := true
		for _, resident := range n.Pods {
			for _, taken := range resident.Ports {
				i := slices.IndexFunc(ports, func(wanted model.HostPort) bool { return clash(wanted, taken) })
				if i < 0 {
					continue
				}
				if why == nil {
					return false
				}
				fits = why.Add(Reason{Cause: "node(s) didn't have free ports for the requested pod ports", Subject: ports[i],
					Detail: Says("host port %d/%s is taken by %s", taken.Port, taken.Protocol, resident.Key())})
			}
		}
		return fits
	}}
}

func clash(a, b model.HostPort) bool {
	return a.Port == b.Port && a.Protocol == b.Protocol && (a.Address == b.Address || a.Address == model.AnyAddress || b.Address == model.AnyAddress)
}
