// Package presence writes what the cluster sees of a node, real or simulated: its Node object,
// the Lease that shows it alive, and the status of its pods.
package presence

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"runtime"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/loop"
)

// Facts is what a node says of itself.
type Facts struct {
	Name string
	IP   netip.Addr
	// PodCIDR is the node's own range, if it has one.
	PodCIDR netip.Prefix
	// Labels are added to the standard ones.
	Labels map[string]string
	// Capacity replaces the resources that it names. Others, such as extended resources, are kept.
	Capacity corev1.ResourceList
	// Allocatable replaces the capacity as what pods may ask for, for the resources that it names.
	Allocatable corev1.ResourceList
	// Taints are set when the Node is made. From then on they are the administrator's.
	Taints []corev1.Taint
	Images []corev1.ContainerImage
	// Pressure holds the message of each pressure condition that is true.
	Pressure map[corev1.NodeConditionType]string
	Info     corev1.NodeSystemInfo
	// NotReady says why the node cannot run pods, if it cannot.
	NotReady string
}

// Reporter writes for the nodes of one part.
type Reporter struct {
	env    *loop.Env
	nodes  client.Typed[*corev1.Node]
	leases client.Typed[*lease]
	pods   client.Typed[*corev1.Pod]
}

// NewReporter returns a Reporter that writes through env's client.
func NewReporter(env *loop.Env) *Reporter {
	return &Reporter{
		env:    env,
		nodes:  client.For[*corev1.Node](env.Client),
		leases: client.For[*lease](env.Client),
		pods:   client.For[*corev1.Pod](env.Client),
	}
}

// Register creates the Node, or gives the one that exists its labels and range again.
func (r *Reporter) Register(ctx context.Context, facts Facts) (*corev1.Node, error) {
	node, err := r.nodes.Fetch(ctx, client.Key{Name: facts.Name})
	switch {
	case apierrors.IsNotFound(err):
		node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: facts.Name}, Spec: corev1.NodeSpec{Taints: slices.Clone(facts.Taints)}}
		facts.identify(node)
		facts.describe(&node.Status, r.env.Clock.Now())
		node, err = r.nodes.Create(ctx, node)
	case err == nil:
		node, err = r.edit(ctx, node, "", facts.identify)
	}
	if err != nil {
		return nil, fmt.Errorf("registering node %q: %w", facts.Name, err)
	}
	return node, nil
}

// Describe writes the node's status if it differs from facts. The Lease alone shows that the
// node is alive, so a node that does not change wakes none of its watchers.
func (r *Reporter) Describe(ctx context.Context, node *corev1.Node, facts Facts) error {
	_, err := r.edit(ctx, node, "status", func(n *corev1.Node) { facts.describe(&n.Status, r.env.Clock.Now()) })
	return err
}

func (r *Reporter) edit(ctx context.Context, node *corev1.Node, subresource string, change func(*corev1.Node)) (*corev1.Node, error) {
	changed := node.DeepCopy()
	if change(changed); equality.Semantic.DeepEqual(changed, node) {
		return node, nil
	}
	return r.nodes.Edit(ctx, node, subresource, change)
}

func (f Facts) identify(node *corev1.Node) {
	if node.Labels == nil {
		node.Labels = map[string]string{}
	}
	maps.Copy(node.Labels, map[string]string{
		corev1.LabelHostname:      f.Name,
		corev1.LabelOSStable:      "linux",
		corev1.LabelArchStable:    runtime.GOARCH,
		"beta.kubernetes.io/os":   "linux",
		"beta.kubernetes.io/arch": runtime.GOARCH,
	})
	maps.Copy(node.Labels, f.Labels)
	if f.PodCIDR.IsValid() && node.Spec.PodCIDR == "" {
		node.Spec.PodCIDR, node.Spec.PodCIDRs = f.PodCIDR.String(), []string{f.PodCIDR.String()}
	}
}

func (f Facts) describe(status *corev1.NodeStatus, now time.Time) {
	if status.Capacity == nil {
		status.Capacity = corev1.ResourceList{}
	}
	maps.Copy(status.Capacity, f.Capacity)
	status.Allocatable = overlay(status.Capacity, status.Allocatable, f.Capacity, f.Allocatable)
	if f.Images != nil {
		status.Images = f.Images
	}
	status.Addresses = []corev1.NodeAddress{
		{Type: corev1.NodeInternalIP, Address: f.IP.String()},
		{Type: corev1.NodeHostName, Address: f.Name},
	}
	status.NodeInfo = f.Info
	status.NodeInfo.OperatingSystem, status.NodeInfo.Architecture = "linux", runtime.GOARCH
	for _, c := range f.conditions() {
		setCondition(status, c, metav1.NewTime(now))
	}
}

// overlay merges lists; a later one wins.
func overlay(lists ...corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	for _, list := range lists {
		maps.Copy(merged, list)
	}
	return merged
}

func (f Facts) conditions() []corev1.NodeCondition {
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "the node can run pods"}
	if f.NotReady != "" {
		ready.Status, ready.Reason, ready.Message = corev1.ConditionFalse, "KubeletNotReady", f.NotReady
	}
	pressure := func(kind corev1.NodeConditionType, calm, pressed string) corev1.NodeCondition {
		if message := f.Pressure[kind]; message != "" {
			return corev1.NodeCondition{Type: kind, Status: corev1.ConditionTrue, Reason: pressed, Message: message}
		}
		return corev1.NodeCondition{Type: kind, Status: corev1.ConditionFalse, Reason: calm}
	}
	return []corev1.NodeCondition{
		pressure(corev1.NodeMemoryPressure, "KubeletHasSufficientMemory", "KubeletHasInsufficientMemory"),
		pressure(corev1.NodeDiskPressure, "KubeletHasNoDiskPressure", "KubeletHasDiskPressure"),
		pressure(corev1.NodePIDPressure, "KubeletHasSufficientPID", "KubeletHasInsufficientPID"),
		ready,
	}
}

func setCondition(status *corev1.NodeStatus, c corev1.NodeCondition, now metav1.Time) {
	c.LastHeartbeatTime, c.LastTransitionTime = now, now
	i := slices.IndexFunc(status.Conditions, func(old corev1.NodeCondition) bool { return old.Type == c.Type })
	if i < 0 {
		status.Conditions = append(status.Conditions, c)
		return
	}
	if old := status.Conditions[i]; old.Status == c.Status {
		if old.Reason == c.Reason && old.Message == c.Message {
			return
		}
		c.LastTransitionTime = old.LastTransitionTime
	}
	status.Conditions[i] = c
}
