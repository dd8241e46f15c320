package scheduling

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/explain"
	"github.com/proa-run/proa/internal/explain/diagnose"
	"github.com/proa-run/proa/internal/explain/reader"
	"github.com/proa-run/proa/internal/screen"
)

func (s *stage) reader() *reader.Reader {
	return must(reader.New(s.Context(), s.RESTConfig(), "default"))
}

func (s *stage) why(target string) string {
	s.Helper()
	answer, page := must(diagnose.Ask(s.Context(), s.reader(), diagnose.Question{Target: target, Namespace: "default"})), &screen.Page{}
	answer.Print(page)
	text := page.String()
	s.Log("\n" + text)
	return text
}

func (s *stage) whatIf(q explain.Question, fits bool, parts ...string) {
	s.Helper()
	outcome := must(must(explain.Load(s.Context(), s.reader(), "")).WhatIf(s.Context(), q))
	s.Log("\n" + outcome.Text(false))
	if contains(s.T, outcome.Text(false), parts...); outcome.Fits != fits {
		s.Errorf("Fits is %v", outcome.Fits)
	}
}

func tainted(n *corev1.Node) {
	n.Spec.Taints = []corev1.Taint{{Key: "gpu", Value: "only", Effect: "NoSchedule"}}
}

func TestWhyNamesEveryRuleAndChecksItsRemedies(t *testing.T) {
	s := start(t, "", class("high", 100), node("busy", "4"), node("special", "8", tainted), node("tiny", "1", tainted), pod("resident", "2500m", on("busy")), pod("web", "4"))
	s.waits("web", "0/3")
	text := s.why("pod/web")
	contains(t, text, "fits 0 of 3 nodes", "busy: needs 4 CPU, 1.5 free of 4", "tiny: has the taint gpu=only:NoSchedule", "tiny: needs 4 CPU, 1 free of 1",
		"no pod has a priority below 0", "- lower the pod's CPU request from 4 to 1.5 (then on busy)", "- tolerate the taint gpu=only:NoSchedule (then on special)",
		"priorityClassName: high, which preempts default/resident", "move default/resident off busy", "The cluster says: 0/3 nodes are available")
	if strings.Contains(text, "may have changed") {
		t.Error("it disagrees with the scheduler that it shares its code with")
	}
}

func TestWhySaysWhatItDoesNotKnow(t *testing.T) {
	s := start(t, "", node("a", "4"), pod("foreign", "1", by("other")), pod("claimer", "1", func(p *corev1.Pod) {
		p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("gpu")}}
	}))
	s.waits("claimer", "resource claims")
	contains(t, s.why("foreign"), "fits 1 of 1 node", `Is "other" running?`, `Not modelled: the scheduler "other"`)
	contains(t, s.why("po/claimer"), "The cluster found no node, but one fits now", "Not modelled: resource claims")
}

func TestWhyScoresAPlacedPodAgainstTheRunnersUp(t *testing.T) {
	s := start(t, "", node("large", "16"), node("small", "2"), pod("web", "1", on("small")))
	contains(t, s.why("web"), "is on small, which now ranks 2 among the 2 of 2 nodes", "*small", "NodeResourcesFit (1)", "Total")
}

func TestWhyTakesOneScreenForManyNodes(t *testing.T) {
	s := start(t, "")
	for i := range 300 {
		s.create(node(fmt.Sprint("n", i), fmt.Sprint(1+i%7), func(n *corev1.Node) {
			n.Spec.Taints, n.Spec.Unschedulable = []corev1.Taint{{Key: fmt.Sprint("pool-", i%60), Effect: "NoSchedule"}}, i%9 == 0
		}))
	}
	s.create(pod("web", "4"))
	s.waits("web", "other causes")
	if text := s.why("web"); strings.Count(text, "\n") > 30 || !strings.Contains(text, "(see --all)") {
		t.Errorf("the answer has %d lines", strings.Count(text, "\n"))
	}
}

func deployment(name string, replicas int, cpu, more string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  replicas: %d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: main, image: app, resources: {limits: {cpu: %[3]q}}}], %s}
`, name, replicas, cpu, more)
}

func TestWhatIfPlacesWorkloadsAndChangesNothing(t *testing.T) {
	agent := &appsv1.DaemonSet{ObjectMeta: meta("agent"), Spec: appsv1.DaemonSetSpec{Selector: app("agent")}}
	agent.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: app("agent").MatchLabels}, Spec: pod("", "1", of("system-node-critical")).Spec}
	s := start(t, "", class("high", 100), node("a", "4"), agent, pod("batch", "1", on("a")))
	pods := client.For[*corev1.Pod](s.client)
	s.eventually("the daemon is placed", func() bool { return len(pods.List(client.OnNode("a"))) == 2 })
	files := func(text string) []string { return []string{writeFile(t, text)} }
	s.whatIf(explain.Question{Files: files(deployment("web", 2, "1", ""))}, true, "default/deployment/web ×2 on a", "Everything fits")
	s.whatIf(explain.Question{Files: files(deployment("web", 6, "1", ""))}, false, "Does not fit: 4 pods", "closest is a: needs 1 CPU, 0 free of 4")
	s.whatIf(explain.Question{Files: files(deployment("web", 6, "1", "")), AddNodes: 1, Like: "a"}, false, "daemonset/agent on new-1", "Does not fit: 1 pod")
	large := writeFile(t, "apiVersion: v1\nkind: Node\nstatus: {capacity: {cpu: 8, pods: 10}}")
	s.whatIf(explain.Question{Files: files(deployment("web", 6, "1", "")), AddNodes: 1, Like: large}, true, "Placed: 7 pods")
	s.whatIf(explain.Question{Files: files(deployment("web", 3, "1", "priorityClassName: high"))}, true, "Preempted: 1 pod", "default/pod/batch from a")
	s.whatIf(explain.Question{Files: files(deployment("web", 1, "1", "priorityClassName: absent"))}, false, "no PriorityClass with name absent")
	if all := pods.List(client.Query{}); len(all) != 2 || s.pod("batch").DeletionTimestamp != nil {
		t.Errorf("the cluster changed: %v", all)
	}
	for words, q := range map[string]explain.Question{
		`unknown field "spec.template.spec.nodeSelecter"`: {Files: files(deployment("web", 1, "1", "nodeSelecter: {}"))},
		"spec.replicas":                   {Files: files(deployment("web", -1, "1", ""))},
		"more than 150000 pods":           {Files: files(deployment("web", 2_000_000_000, "1", ""))},
		"no pod or workload":              {Files: files("# nothing\n")},
		"no such file":                    {Files: []string{"absent.yaml"}},
		"does not exist, or selects none": {Drain: []string{"mars"}},
		"is no node, and no file":         {AddNodes: 1, Like: "mars"},
	} {
		_, err := must(explain.Load(t.Context(), s.reader(), "")).WhatIf(t.Context(), q)
		contains(t, fmt.Sprint(err), words)
	}
}

func TestWhatIfFindsVolumesForAStatefulSet(t *testing.T) {
	s := start(t, "", waitingClass("kubernetes.io/no-provisioner"), node("a", "4"), node("b", "4"), volume("only", "b", corev1.ReadWriteOnce))
	s.eventually("the volume is available", func() bool {
		return must(client.For[*corev1.PersistentVolume](s.client).Fetch(t.Context(), client.Key{Name: "only"})).Status.Phase == corev1.VolumeAvailable
	})
	set := strings.Replace(deployment("db", 2, "1", ""), "Deployment", "StatefulSet", 1) +
		"  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"
	s.whatIf(explain.Question{Files: []string{writeFile(t, set)}}, false, "statefulset/db on b", `claim "data-db-1" needs 1Gi of class "late"`)
}

func TestADrainHonoursBudgets(t *testing.T) {
	s := start(t, "", node("a", "4"), node("b", "1"), pod("bare", "0", on("a")),
		&policyv1.PodDisruptionBudget{ObjectMeta: meta("web"), Spec: policyv1.PodDisruptionBudgetSpec{Selector: app("web")}})
	for i := range 3 {
		name := fmt.Sprint("web-", i)
		s.create(pod(name, "1", on("a"), func(p *corev1.Pod) {
			p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Fleet", Name: "web", UID: "1", Controller: new(true)}}
		}))
		change(s, key(name), "status", func(p *corev1.Pod) {
			p.Status.Phase, p.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		})
	}
	change(s, key("web"), "status", func(b *policyv1.PodDisruptionBudget) {
		b.Status = policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 3, DesiredHealthy: 2, DisruptionsAllowed: 1}
	})
	s.whatIf(explain.Question{Drain: []string{"a"}}, false, "fleet/web from a on b", "Does not fit: 1 pod", "the budget web needs 2 healthy pods, and has 2", "having no controller: 1 pod")
	s.whatIf(explain.Question{Drain: []string{corev1.LabelHostname + " in (a)"}, AddNodes: 1, Like: "a"}, true, "fleet/web ×3 from a on")
}
