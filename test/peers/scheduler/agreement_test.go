//go:build peers

package scheduler_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/scheduling/engine"
	"github.com/proa-run/proa/internal/scheduling/model"
	"github.com/proa-run/proa/internal/scheduling/profile"
	"github.com/proa-run/proa/test/scheduling/random"
	"github.com/proa-run/proa/test/upstream"
)

func TestUpstreamsChoiceIsAmongOurBest(t *testing.T) {
	p := start(t, upstream.Options{Scheduler: true})
	var namespaces []*corev1.Namespace
	for _, name := range random.Namespaces {
		namespaces = append(namespaces, must(p.api.CoreV1().Namespaces().Create(t.Context(),
			&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": name}}}, metav1.CreateOptions{})))
		must(p.api.CoreV1().ServiceAccounts(name).Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{}))
	}
	must(p.api.SchedulingV1().PriorityClasses().Create(t.Context(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}, Value: 1}, metav1.CreateOptions{}))
	outcomes := map[string]int{}
	for seed := range 300 {
		// Upstream's scheduler does not tell when it has seen the cluster. If it differs, it gets more time once.
		outcome, difference := p.compare(seed, namespaces, 100*time.Millisecond)
		if difference != "" {
			outcomes["asked twice"]++
			outcome, difference = p.compare(seed, namespaces, 2*time.Second)
		}
		if outcomes[outcome]++; difference != "" {
			t.Errorf("seed %d: %s", seed, difference)
		}
	}
	if t.Log(outcomes); outcomes["fits"] < 100 || outcomes["does not fit"] < 20 || outcomes["preempts"] < 5 {
		t.Error("the clusters test too little")
	}
}

func (p peer) compare(seed int, namespaces []*corev1.Namespace, settle time.Duration) (outcome, difference string) {
	source, cluster, core := random.New(seed), model.New(), p.api.CoreV1()
	defer p.empty()
	for _, namespace := range namespaces {
		cluster.Set(namespace)
	}
	nodes := 2 + source.IntN(6)
	for i := range nodes {
		cluster.Set(p.addNode(source.Node(fmt.Sprintf("node-%d-%d", seed, i))))
	}
	service := source.Service()
	cluster.Set(must(core.Services(service.Namespace).Create(p.Context(), service, metav1.CreateOptions{})))
	for i := range source.IntN(14) {
		pod := source.Pod(fmt.Sprint("resident-", i))
		pod.Spec.NodeName = fmt.Sprintf("node-%d-%d", seed, source.IntN(nodes))
		cluster.Set(must(core.Pods(pod.Namespace).Create(p.Context(), pod, metav1.CreateOptions{})))
	}
	time.Sleep(settle)
	pod := source.Pod("newcomer")
	pod.Spec.PriorityClassName = random.Pick(source, "", "high")
	pod = must(core.Pods(pod.Namespace).Create(p.Context(), pod, metav1.CreateOptions{}))
	a := must((&engine.Engine{Cluster: cluster}).Try(p.Context(), profile.Default(), model.NewPod(pod)))
	theirs := p.answer(pod.Namespace, pod.Name)

	if len(a.Feasible) == 0 {
		way, _, err := a.Preempt()
		if outcome = "does not fit"; must(way, err) != nil {
			outcome = "preempts"
		}
		if theirs.Spec.NodeName != "" || (way != nil) != (theirs.Status.NominatedNodeName != "") {
			difference = fmt.Sprintf("for us it %s (%s); upstream bound it to %q and nominated %q", outcome, a.Summary(), theirs.Spec.NodeName, theirs.Status.NominatedNodeName)
		}
		return outcome, difference
	}
	ranking := must(a.Rank(true))
	i := slices.IndexFunc(a.Feasible, func(index int32) bool { return cluster.Nodes[index].Name == theirs.Spec.NodeName })
	if i < 0 || ranking.Totals[i] != slices.Max(ranking.Totals) {
		difference = fmt.Sprintf("upstream chose %q (%v); we rank the nodes %v as %v", theirs.Spec.NodeName, theirs.Status.Conditions, a.Feasible, ranking)
	}
	return "fits", difference
}

func (p peer) empty() {
	core, now := p.api.CoreV1(), *metav1.NewDeleteOptions(0)
	for _, namespace := range random.Namespaces {
		must(0, core.Pods(namespace).DeleteCollection(p.Context(), now, metav1.ListOptions{}))
		_ = core.Services(namespace).Delete(p.Context(), "front", now)
	}
	must(0, core.Nodes().DeleteCollection(p.Context(), now, metav1.ListOptions{}))
}
