// Package extender calls scheduler extenders, on upstream's HTTP protocol. It trusts no answer:
// one that names a node or a pod which was not asked about is an error.
package extender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	protocol "k8s.io/kube-scheduler/extender/v1"
)

// Interested reports whether the extender is to be asked about a pod.
func (e *Extender) Interested(pod *corev1.Pod) bool {
	uses := func(c corev1.Container) bool {
		return slices.ContainsFunc(e.ManagedResources, func(r configv1.ExtenderManagedResource) bool {
			_, requested := c.Resources.Requests[corev1.ResourceName(r.Name)]
			_, limited := c.Resources.Limits[corev1.ResourceName(r.Name)]
			return requested || limited
		})
	}
	return len(e.ManagedResources) == 0 || slices.ContainsFunc(pod.Spec.Containers, uses) || slices.ContainsFunc(pod.Spec.InitContainers, uses)
}

func (e *Extender) args(pod *corev1.Pod, nodes []*corev1.Node) (args protocol.ExtenderArgs, asked map[string]bool) {
	args, asked = protocol.ExtenderArgs{Pod: pod}, make(map[string]bool, len(nodes))
	if e.NodeCacheCapable {
		args.NodeNames = &[]string{}
	} else {
		args.Nodes = &corev1.NodeList{}
	}
	for _, node := range nodes {
		if asked[node.Name] = true; e.NodeCacheCapable {
			*args.NodeNames = append(*args.NodeNames, node.Name)
		} else {
			args.Nodes.Items = append(args.Nodes.Items, *node)
		}
	}
	return args, asked
}

// Refusal is why an extender left a node out.
type Refusal struct {
	Reason string
	// Firm is set if no preemption can help.
	Firm bool
}

// Filter returns the nodes that the extender refuses, by name.
func (e *Extender) Filter(ctx context.Context, pod *corev1.Pod, nodes []*corev1.Node) (refused map[string]Refusal, err error) {
	defer e.name(&err, e.FilterVerb)
	args, asked := e.args(pod, nodes)
	var result protocol.ExtenderFilterResult
	if err := e.call(ctx, e.FilterVerb, args, &result); err != nil {
		return nil, err
	}
	if result.Error != "" {
		return nil, errors.New(result.Error)
	}
	var passed []string
	if result.NodeNames != nil && (e.NodeCacheCapable || result.Nodes == nil) {
		passed = *result.NodeNames
	} else if result.Nodes != nil {
		for i := range result.Nodes.Items {
			passed = append(passed, result.Nodes.Items[i].Name)
		}
	}
	refused = make(map[string]Refusal, len(asked))
	for name := range asked {
		firmly, firm := result.FailedAndUnresolvableNodes[name]
		refused[name] = Refusal{cmp.Or(firmly, result.FailedNodes[name], "node(s) were left out by the extender"), firm}
	}
	for _, name := range passed {
		if !asked[name] {
			return nil, fmt.Errorf("it passed the node %q, which it was not asked about", name)
		}
		delete(refused, name)
	}
	return refused, nil
}

// Prioritize returns the nodes' scores by name, from 0 to 100.
func (e *Extender) Prioritize(ctx context.Context, pod *corev1.Pod, nodes []*corev1.Node) (scores map[string]int32, err error) {
	defer e.name(&err, e.PrioritizeVerb)
	args, asked := e.args(pod, nodes)
	var result protocol.HostPriorityList
	if err := e.call(ctx, e.PrioritizeVerb, args, &result); err != nil {
		return nil, err
	}
	scores = make(map[string]int32, len(result))
	for _, rated := range result {
		if !asked[rated.Host] {
			return nil, fmt.Errorf("it scored the node %q, which it was not asked about", rated.Host)
		}
		if rated.Score < protocol.MinExtenderPriority || rated.Score > protocol.MaxExtenderPriority {
			return nil, fmt.Errorf("it gave %s the score %d, outside 0 to 10", rated.Host, rated.Score)
		}
		scores[rated.Host] = int32(rated.Score * 100 / protocol.MaxExtenderPriority)
	}
	return scores, nil
}

// Preempt offers victims by node, and returns those that the extender wants instead.
func (e *Extender) Preempt(ctx context.Context, pod *corev1.Pod, offered map[string]*protocol.Victims) (wanted map[string]*protocol.MetaVictims, err error) {
	defer e.name(&err, e.PreemptVerb)
	args := protocol.ExtenderPreemptionArgs{Pod: pod, NodeNameToVictims: offered}
	if e.NodeCacheCapable {
		args.NodeNameToVictims, args.NodeNameToMetaVictims = nil, map[string]*protocol.MetaVictims{}
		for node, victims := range offered {
			brief := &protocol.MetaVictims{NumPDBViolations: victims.NumPDBViolations}
			for _, victim := range victims.Pods {
				brief.Pods = append(brief.Pods, &protocol.MetaPod{UID: string(victim.UID)})
			}
			args.NodeNameToMetaVictims[node] = brief
		}
	}
	var result protocol.ExtenderPreemptionResult
	if err := e.call(ctx, e.PreemptVerb, args, &result); err != nil {
		return nil, err
	}
	for node, victims := range result.NodeNameToMetaVictims {
		if offered[node] == nil {
			return nil, fmt.Errorf("it chose the node %q, which it was not offered", node)
		}
		if victims == nil || slices.Contains(victims.Pods, nil) {
			return nil, fmt.Errorf("its victims on %s are null", node)
		}
	}
	return result.NodeNameToMetaVictims, nil
}

// Bind has the extender bind a pod.
func (e *Extender) Bind(ctx context.Context, pod *corev1.Pod, node string) (err error) {
	defer e.name(&err, e.BindVerb)
	var result protocol.ExtenderBindingResult
	args := protocol.ExtenderBindingArgs{PodName: pod.Name, PodNamespace: pod.Namespace, PodUID: pod.UID, Node: node}
	if err := e.call(ctx, e.BindVerb, args, &result); err != nil || result.Error == "" {
		return err
	}
	return errors.New(result.Error)
}
