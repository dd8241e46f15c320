//go:build linux

package node

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/network/nettest"
)

// actor is what the naive evaluator knows of a pod.
type actor struct {
	wired
	team, role string
	web        int32
}

func picks(selector *metav1.LabelSelector, key, value string) bool {
	return selector == nil || cmp.Or(selector.MatchLabels[key], value) == value
}

func inBlock(block, ip string) bool {
	return netip.MustParsePrefix(block).Contains(netip.MustParseAddr(ip))
}

// ruleAllows reads one rule as the API's documentation does.
func ruleAllows(namespace string, peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort, peer, to actor, protocol corev1.Protocol, port int32) bool {
	isPeer := len(peers) == 0 || slices.ContainsFunc(peers, func(p networkingv1.NetworkPolicyPeer) bool {
		if p.IPBlock != nil {
			return inBlock(p.IPBlock.CIDR, peer.ip) && !slices.ContainsFunc(p.IPBlock.Except, func(block string) bool { return inBlock(block, peer.ip) })
		}
		return picks(p.PodSelector, "role", peer.role) && picks(p.NamespaceSelector, "team", peer.team) && (p.NamespaceSelector != nil || namespace == peer.namespace)
	})
	return isPeer && (len(ports) == 0 || slices.ContainsFunc(ports, func(p networkingv1.NetworkPolicyPort) bool {
		if p.Port != nil && p.Port.Type == intstr.String {
			return *p.Protocol == protocol && protocol == corev1.ProtocolTCP && to.web == port
		}
		return *p.Protocol == protocol && (p.Port == nil || p.Port.IntVal <= port && port <= ptr.Deref(p.EndPort, p.Port.IntVal))
	}))
}

func allows(policies []*networkingv1.NetworkPolicy, from, to actor, protocol corev1.Protocol, port int32) bool {
	var closedIn, closedOut, mayIn, mayOut bool
	for _, p := range policies {
		if p.Namespace == to.namespace && picks(&p.Spec.PodSelector, "role", to.role) && slices.Contains(p.Spec.PolicyTypes, "Ingress") {
			closedIn, mayIn = true, mayIn || slices.ContainsFunc(p.Spec.Ingress, func(r networkingv1.NetworkPolicyIngressRule) bool {
				return ruleAllows(p.Namespace, r.From, r.Ports, from, to, protocol, port)
			})
		}
		if p.Namespace == from.namespace && picks(&p.Spec.PodSelector, "role", from.role) && slices.Contains(p.Spec.PolicyTypes, "Egress") {
			closedOut, mayOut = true, mayOut || slices.ContainsFunc(p.Spec.Egress, func(r networkingv1.NetworkPolicyEgressRule) bool {
				return ruleAllows(p.Namespace, r.To, r.Ports, to, to, protocol, port)
			})
		}
	}
	return (!closedIn || mayIn) && (!closedOut || mayOut)
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomPolicy(r *rand.Rand, name string, actors []actor) *networkingv1.NetworkPolicy {
	selector := func(key string, values ...string) *metav1.LabelSelector {
		return oneOf(r, &metav1.LabelSelector{}, &metav1.LabelSelector{MatchLabels: map[string]string{key: oneOf(r, values...)}}, &metav1.LabelSelector{MatchLabels: map[string]string{key: values[0]}})
	}
	rule := func() (peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) {
		for range r.IntN(3) {
			pods, namespaces := selector("role", "x", "y", "z"), selector("team", "red", "blue")
			block := &networkingv1.IPBlock{CIDR: oneOf(r, "0.0.0.0/0", "10.244.0.0/16"), Except: oneOf(r, nil, []string{"10.244.1.0/24"}, []string{oneOf(r, actors...).ip + "/32"})}
			peers = append(peers, oneOf(r, []networkingv1.NetworkPolicyPeer{
				{PodSelector: pods}, {NamespaceSelector: namespaces}, {PodSelector: pods, NamespaceSelector: namespaces}, {IPBlock: block}, {IPBlock: &networkingv1.IPBlock{CIDR: "10.244.2.0/24"}},
			}...))
		}
		for range r.IntN(3) {
			port := oneOf(r, []networkingv1.NetworkPolicyPort{
				{}, {Port: new(intstr.FromInt(80 + r.IntN(2)))}, {Port: new(intstr.FromString("web"))}, {Port: new(intstr.FromInt(79 + r.IntN(3))), EndPort: new(int32(81))},
			}...)
			port.Protocol = new(oneOf(r, corev1.ProtocolTCP, corev1.ProtocolTCP, corev1.ProtocolUDP))
			ports = append(ports, port)
		}
		return peers, ports
	}
	p := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: oneOf(r, "red", "blue")}}
	p.Spec.PodSelector, p.Spec.PolicyTypes = *selector("role", "x", "y", "z"), oneOf(r, [][]networkingv1.PolicyType{{"Ingress"}, {"Egress"}, {"Ingress", "Egress"}}...)
	for range r.IntN(3) {
		peers, ports := rule()
		p.Spec.Ingress = append(p.Spec.Ingress, networkingv1.NetworkPolicyIngressRule{From: peers, Ports: ports})
		peers, ports = rule()
		p.Spec.Egress = append(p.Spec.Egress, networkingv1.NetworkPolicyEgressRule{To: peers, Ports: ports})
	}
	return p
}

// disagreements tries every pair, and returns where the network and the evaluator differ.
func disagreements(policies []*networkingv1.NetworkPolicy, actors []actor, denials *atomic.Int64) string {
	var tries sync.WaitGroup
	var wrong sync.Map
	for _, from := range actors {
		for _, to := range actors {
			for _, try := range []corev1.ServicePort{{Protocol: "TCP", Port: 80}, {Protocol: "TCP", Port: 81}, {Protocol: "UDP", Port: 80}} {
				want, while := from.ip == to.ip || allows(policies, from, to, try.Protocol, try.Port), 500*time.Millisecond
				if !want {
					while = 60 * time.Millisecond
					denials.Add(1)
				}
				tries.Go(func() {
					if got := reach(from.Namespace, strings.ToLower(string(try.Protocol)), fmt.Sprint(to.ip, ":", try.Port), while); (got != "silence") != want {
						wrong.Store(fmt.Sprintln(from.name, "to", to.name, try.Protocol, try.Port, got), true)
					}
				})
			}
		}
	}
	tries.Wait()
	var lines string
	wrong.Range(func(line, _ any) bool { lines += line.(string); return true })
	return lines
}

func TestRandomPoliciesMatchANaiveEvaluator(t *testing.T) {
	c := newCluster(t).up("--nodes", "3")
	nodes, _ := c.nodes()
	var actors []actor
	for i, team := range []string{"red", "blue"} {
		own := *c
		own.namespace = team
		c.kubectl("create", "namespace", team)
		c.kubectl("label", "namespace", team, "team="+team)
		c.await("…default…", func() string { return own.kubectl("get", "serviceaccounts") })
		for j, role := range []string{"x", "y", "z"} {
			a := actor{own.wire(fmt.Sprint(team, j), nodes[(i+j*j)%3]), team, role, int32(80 + j%2)}
			a.label("role", role)
			actors = append(actors, a)
		}
	}
	random, denials := rand.New(rand.NewPCG(9, 0)), new(atomic.Int64)
	var policies []*networkingv1.NetworkPolicy
	for i := range 200 {
		// Each meets up to two of those before it.
		for len(policies) > i%3 {
			c.check(c.api.NetworkingV1().NetworkPolicies(policies[0].Namespace).Delete(t.Context(), policies[0].Name, metav1.DeleteOptions{}))
			policies = policies[1:]
		}
		next := randomPolicy(random, fmt.Sprint("policy-", i), actors)
		policies = append(policies, must(c.api.NetworkingV1().NetworkPolicies(next.Namespace).Create(t.Context(), next, metav1.CreateOptions{})))
		time.Sleep(30 * time.Millisecond)
		c.await("", func() string { return disagreements(policies, actors, denials) })
	}
	if t.Logf("%d connections were to be denied", denials.Load()); denials.Load() < 2000 {
		t.Error("that tests too little")
	}
}

func TestAPolicyIsInForceBeforeAPodsFirstPacket(t *testing.T) { firstPacket(t, "nftables") }

func firstPacket(t *testing.T, mode string) {
	c := newCluster(t).up("--nodes", "2", "--proxy-mode", mode)
	nodes, _ := c.nodes()
	target := c.run("target", `containers: [{args: [serve 80, wait]}]`).ready()
	target.label("tier", "back")
	url := "http://" + c.service("target", "ports: [{port: 80}]")
	c.connects(nettest.Host, "tcp", strings.TrimPrefix(url, "http://")+":80", "silence")
	c.apply(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: mute}, spec: {policyTypes: [Egress], podSelector: {matchExpressions: [{key: app, operator: NotIn, values: [free]}]}}}`)
	var muted []pod
	for i := range 6 {
		muted = append(muted, c.run(fmt.Sprint("muted-", i), fmt.Sprintf(`{nodeName: %s, containers: [{args: [say trying, "get %s/say/leaked"]}]}`, nodes[i%2], url)))
	}
	for _, p := range muted {
		p.prints("trying")
	}
	// Not even deleting one by force sets it free.
	c.kubectl("delete", "pod", muted[0].name, muted[1].name, "--force")
	c.run("free", fmt.Sprintf(`containers: [{args: [sleep 2500, "get %s/say/allowed"]}]`, url))
	target.prints("allowed")
}
