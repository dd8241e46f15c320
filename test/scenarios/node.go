package scenarios

import (
	"context"
	"errors"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
)

const heartbeat = 5 * time.Second

// node registers a ready node, or brings one back from silence.
func (p *player) node(ctx context.Context, words []string, _ string) error {
	if len(words) == 0 {
		return errors.New("want: node NAME [LABEL=VALUE...]")
	}
	name, nodes := words[0], p.typed.CoreV1().Nodes()
	set, err := labels.ConvertSelectorToLabelsMap(strings.Join(words[1:], ","))
	if err != nil {
		return err
	}
	now := metav1.NewTime(p.Now())
	status := corev1.NodeStatus{Conditions: []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: now, LastTransitionTime: now},
	}}
	_, err = nodes.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: set}, Status: status}, metav1.CreateOptions{})
	known := apierrors.IsAlreadyExists(err)
	if err != nil && !known {
		return err
	}
	p.setBeating(name, true)
	return errors.Join(p.beat(ctx), retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if known {
			node.Status = status
			_, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		} else {
			// A new node is tainted until a controller finds it ready, which may be switched off.
			node.Spec.Taints = nil
			_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
		}
		return err
	}))
}

func (p *player) silence(_ context.Context, words []string, _ string) error {
	for _, name := range words {
		if !p.knows(name) {
			return errors.New("the scenario has made no node " + name)
		}
		p.setBeating(name, false)
	}
	return nil
}

func (p *player) setBeating(node string, beating bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.beating[node] = beating
}

func (p *player) knows(node string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, ok := p.beating[node]
	return ok
}

// beat renews the Lease of each node that is not silent.
func (p *player) beat(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	leases := p.typed.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	for name, beating := range p.beating {
		if !beating {
			continue
		}
		spec := coordinationv1.LeaseSpec{HolderIdentity: &name, LeaseDurationSeconds: ptr.To[int32](40), RenewTime: ptr.To(metav1.NewMicroTime(p.Now()))}
		lease, err := leases.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
		} else if err == nil {
			lease.Spec = spec
			_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
