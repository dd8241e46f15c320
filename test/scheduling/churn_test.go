package scheduling

import (
	"fmt"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-run/proa/internal/scheduling/engine"
	"github.com/proa-run/proa/internal/scheduling/model"
	"github.com/proa-run/proa/internal/scheduling/profile"
	"github.com/proa-run/proa/test/scheduling/random"
)

// pair is one cluster, as the model and as the twin hold it.
type pair struct {
	random.Source
	model *model.Cluster
	twin
}

func newPair(seed int) *pair {
	p := &pair{random.New(seed), model.New(), twin{map[string]*corev1.Node{}, map[string]*corev1.Pod{}, map[string]labels.Set{}, map[string]*corev1.Service{}}}
	for _, name := range random.Namespaces {
		p.label(name, name)
	}
	for range 2 + p.IntN(8) {
		p.setNode(p.Node(p.nodeName()))
	}
	for range p.IntN(12) {
		p.addPod()
	}
	return p
}

func (p *pair) nodeName() string { return fmt.Sprint("node-", p.IntN(8)) }
func (p *pair) podName() string  { return fmt.Sprint("pod-", p.IntN(14)) }

func (p *pair) label(namespace, team string) {
	p.namespaces[namespace] = labels.Set{"team": team}
	p.model.Set(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: p.namespaces[namespace]}})
}

func (p *pair) setNode(node *corev1.Node) {
	p.nodes[node.Name] = node
	p.model.Set(node)
}

func (p *pair) setPod(pod *corev1.Pod) {
	p.pods[pod.Name] = pod
	p.model.Set(pod)
}

func (p *pair) deletePod(name string) {
	if pod := p.pods[name]; pod != nil {
		delete(p.pods, name)
		p.model.Delete(pod)
	}
}

// addPod binds a pod whether it fits or not, also to a node that does not exist.
func (p *pair) addPod() {
	pod := p.Pod(p.podName())
	pod.Spec.NodeName = p.nodeName()
	p.deletePod(pod.Name)
	p.setPod(pod)
}

func (p *pair) churn() {
	switch pod := p.pods[p.podName()].DeepCopy(); p.IntN(9) {
	case 0:
		p.setNode(p.Node(p.nodeName()))
	case 1:
		if node := p.nodes[p.nodeName()]; node != nil {
			delete(p.nodes, node.Name)
			p.model.Delete(node)
		}
	case 2:
		p.label(random.Pick(p.Source, random.Namespaces...), random.Pick(p.Source, random.Namespaces...))
	case 3:
		service := p.Service()
		p.services[service.Namespace] = service
		p.model.Set(service)
	case 4, 5:
		p.deletePod(p.podName())
	case 6:
		if pod != nil {
			random.Pick(p.Source, func() { pod.Labels["app"] = "web" }, func() { pod.Status.Phase = corev1.PodSucceeded }, func() { pod.DeletionTimestamp = &metav1.Time{} })()
			p.setPod(pod)
		}
	default:
		p.addPod()
	}
}

// Each cluster is asked about the same two pods again and again, so that cached results are used.
func TestTheEngineAgreesWithItsTwinUnderChurn(t *testing.T) {
	t.Parallel()
	rules, fitting, asked, revived := profile.Default(), 0, 0, 0
	for seed := range 10_000 {
		p := newPair(seed)
		e, pods := &engine.Engine{Cluster: p.model}, []*corev1.Pod{p.Pod("a"), p.Pod("b")}
		// hopes holds what a failed attempt left, until a change is said to help.
		hopes := map[string]*engine.Hope{}
		var changes []model.Change
		p.model.Changed = func(change model.Change) { changes = append(changes, change) }
		for step := range 6 {
			pod := pods[step%2]
			a := must(e.Try(t.Context(), rules, model.NewPod(pod)))
			got, totals := map[string]int64{}, must(a.Rank(false)).Totals
			for i, index := range a.Feasible {
				got[p.model.Nodes[index].Name] = totals[i]
			}
			if want := p.scores(pod); !maps.Equal(got, want) {
				t.Fatalf("seed %d, step %d: the engine says %v, and the twin %v", seed, step, got, want)
			}
			for _, index := range p.model.Live() {
				if n := p.model.Nodes[index]; (len(a.Reasons(n)) == 0) != (got[n.Name] > 0 || p.fits(pod, n.Object)) {
					t.Fatalf("seed %d, step %d: %s has the reasons %v", seed, step, n.Name, a.Reasons(n))
				}
			}
			hope, slept := hopes[pod.Name]
			if asked++; len(got) == 0 {
				hopes[pod.Name] = a.Hope()
			} else if fitting++; hope != nil {
				t.Fatalf("seed %d, step %d: the pod fits, but no change woke it", seed, step)
			} else if delete(hopes, pod.Name); slept {
				revived++
			}
			for range 2 {
				p.churn()
				for name, hope := range hopes {
					for _, change := range changes {
						if hope != nil && hope.Minds(change.Kind) && hope.Helps(change) {
							hopes[name] = nil
						}
					}
				}
				changes = nil
			}
		}
	}
	if fitting < asked/3 || fitting > asked*9/10 || revived < 100 {
		t.Errorf("%d of %d pods fit, %d of them after a wait, which tests too little", fitting, asked, revived)
	}
}

func TestCachedShapesStayWithinTheirBudget(t *testing.T) {
	t.Parallel()
	cluster, rules := model.New(), profile.Default()
	for i := range 2000 {
		cluster.Set(node(fmt.Sprint(i), "64"))
	}
	e := &engine.Engine{Cluster: cluster}
	for i := range 1000 {
		must(must(e.Try(t.Context(), rules, model.NewPod(pod("p", fmt.Sprint(i+1, "m"))))).Rank(false))
	}
	if held := cluster.CachedBytes(); held < 8<<20 || held > 16<<20 {
		t.Errorf("1,000 shapes of 24 KB each take %d bytes", held)
	}
}
