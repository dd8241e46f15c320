package scheduling

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelpers "k8s.io/component-helpers/resource"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// twin is the scheduler's specification. It holds plain objects, works everything out anew for each
// node, and shares no code with the engine.
type twin struct {
	nodes      map[string]*corev1.Node
	pods       map[string]*corev1.Pod
	namespaces map[string]labels.Set
	services   map[string]*corev1.Service
}

// each calls f for the pods that take room on a node that exists.
func (t *twin) each(f func(*corev1.Pod, *corev1.Node)) {
	for _, pod := range t.pods {
		if node := t.nodes[pod.Spec.NodeName]; node != nil && pod.Status.Phase != corev1.PodSucceeded {
			f(pod, node)
		}
	}
}

func (t *twin) on(node *corev1.Node) (pods []*corev1.Pod) {
	t.each(func(pod *corev1.Pod, n *corev1.Node) {
		if n == node {
			pods = append(pods, pod)
		}
	})
	return pods
}

func requested(name corev1.ResourceName, defaults corev1.ResourceList, pods ...*corev1.Pod) (sum int64) {
	for _, pod := range pods {
		sum += amount(resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{NonMissingContainerRequests: defaults}), name)
	}
	return sum
}

func amount(list corev1.ResourceList, name corev1.ResourceName) int64 {
	if name == corev1.ResourceCPU {
		return list.Cpu().MilliValue()
	}
	return list.Name(name, resource.DecimalSI).Value()
}

func untolerated(pod *corev1.Pod, taints []corev1.Taint, soft bool) (n int64) {
	for _, taint := range taints {
		if soft == (taint.Effect == corev1.TaintEffectPreferNoSchedule) && !corehelpers.TolerationsTolerateTaint(klog.Logger{}, pod.Spec.Tolerations, &taint, false) {
			n++
		}
	}
	return n
}

func wants(pod *corev1.Pod, node *corev1.Node) bool {
	return must(nodeaffinity.GetRequiredNodeAffinity(pod).Match(node))
}

func together(a, b *corev1.Node, key string) bool {
	return a.Labels[key] != "" && a.Labels[key] == b.Labels[key]
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	for key, value := range selector.MatchLabels {
		if set[key] != value {
			return false
		}
	}
	for _, e := range selector.MatchExpressions {
		if slices.Contains(e.Values, set[e.Key]) != (e.Operator == metav1.LabelSelectorOpIn) {
			return false
		}
	}
	return true
}

func (t *twin) matches(owner *corev1.Pod, term corev1.PodAffinityTerm, other *corev1.Pod) bool {
	near := slices.Contains(term.Namespaces, other.Namespace) || term.NamespaceSelector != nil && selects(term.NamespaceSelector, t.namespaces[other.Namespace])
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		near = owner.Namespace == other.Namespace
	}
	return near && selects(term.LabelSelector, other.Labels)
}

func (t *twin) fits(pod *corev1.Pod, node *corev1.Node) bool {
	taints, residents := slices.Clone(node.Spec.Taints), t.on(node)
	if node.Spec.Unschedulable {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	if untolerated(pod, taints, false) > 0 || !wants(pod, node) || int64(len(residents)) >= node.Status.Allocatable.Pods().Value() {
		return false
	}
	for name := range resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{}) {
		if requested(name, nil, append(residents, pod)...) > amount(node.Status.Allocatable, name) {
			return false
		}
	}
	for _, other := range residents {
		for _, a := range pod.Spec.Containers[0].Ports {
			for _, b := range other.Spec.Containers[0].Ports {
				if a.HostPort == b.HostPort && (a.HostIP == b.HostIP || a.HostIP == "" || b.HostIP == "") {
					return false
				}
			}
		}
	}
	return t.hasFriends(pod, node) && !t.hasFoes(pod, node) && t.staysSpread(pod, node)
}

func (t *twin) hasFriends(pod *corev1.Pod, node *corev1.Node) bool {
	terms := pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	friend := func(other *corev1.Pod) bool {
		return !slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool { return !t.matches(pod, term, other) })
	}
	all, anywhere := true, false
	for _, term := range terms {
		if node.Labels[term.TopologyKey] == "" {
			return false
		}
		near := false
		t.each(func(other *corev1.Pod, n *corev1.Node) {
			if friend(other) && n.Labels[term.TopologyKey] != "" {
				anywhere, near = true, near || together(node, n, term.TopologyKey)
			}
		})
		all = all && near
	}
	return all || !anywhere && friend(pod)
}

func (t *twin) hasFoes(pod *corev1.Pod, node *corev1.Node) (found bool) {
	t.each(func(other *corev1.Pod, n *corev1.Node) {
		for _, pair := range [][2]*corev1.Pod{{pod, other}, {other, pod}} {
			for _, term := range pair[0].Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
				found = found || together(node, n, term.TopologyKey) && t.matches(pair[0], term, pair[1])
			}
		}
	})
	return found
}

func constraints(all []corev1.TopologySpreadConstraint, when corev1.UnsatisfiableConstraintAction) []corev1.TopologySpreadConstraint {
	return slices.DeleteFunc(slices.Clone(all), func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable != when })
}

func hasKeys(node *corev1.Node, all []corev1.TopologySpreadConstraint) bool {
	return !slices.ContainsFunc(all, func(c corev1.TopologySpreadConstraint) bool { return node.Labels[c.TopologyKey] == "" })
}

func (t *twin) peersOn(pod *corev1.Pod, c corev1.TopologySpreadConstraint, node *corev1.Node) (n int) {
	for _, other := range t.on(node) {
		if other.Namespace == pod.Namespace && other.DeletionTimestamp == nil && selects(c.LabelSelector, other.Labels) {
			n++
		}
	}
	return n
}

// domains counts the pod's peers by domain, on the nodes that have all of some keys and pass the policies.
func (t *twin) domains(pod *corev1.Pod, c corev1.TopologySpreadConstraint, keys []corev1.TopologySpreadConstraint) map[string]int {
	counts := map[string]int{}
	for _, node := range t.nodes {
		if hasKeys(node, keys) && (ptr.Deref(c.NodeAffinityPolicy, "Honor") == "Ignore" || wants(pod, node)) &&
			(ptr.Deref(c.NodeTaintsPolicy, "Ignore") == "Ignore" || untolerated(pod, node.Spec.Taints, false) == 0) {
			counts[node.Labels[c.TopologyKey]] += t.peersOn(pod, c, node)
		}
	}
	return counts
}

func (t *twin) staysSpread(pod *corev1.Pod, node *corev1.Node) bool {
	hard := constraints(pod.Spec.TopologySpreadConstraints, corev1.DoNotSchedule)
	for _, c := range hard {
		counts := t.domains(pod, c, hard)
		skew := counts[node.Labels[c.TopologyKey]]
		if selects(c.LabelSelector, pod.Labels) {
			skew++
		}
		if len(counts) >= int(ptr.Deref(c.MinDomains, 1)) {
			skew -= slices.Min(slices.Collect(maps.Values(counts)))
		}
		if skew > int(c.MaxSkew) {
			return false
		}
	}
	return hasKeys(node, hard)
}

// scores returns the total of each node that fits, by name.
func (t *twin) scores(pod *corev1.Pod) map[string]int64 {
	totals := map[string]int64{}
	var nodes []*corev1.Node
	for _, node := range t.nodes {
		if t.fits(pod, node) {
			nodes, totals[node.Name] = append(nodes, node), t.freeRoom(pod, node)+t.balance(pod, node)+t.images(pod, node)
		}
	}
	raw := func(score func(*corev1.Node) int64) (scores []int64, least, most int64) {
		least, most = math.MaxInt64, math.MinInt64
		for _, node := range nodes {
			scores = append(scores, score(node))
			least, most = min(least, scores[len(scores)-1]), max(most, scores[len(scores)-1])
		}
		return scores, least, most
	}
	taints, _, mostTaints := raw(func(n *corev1.Node) int64 { return untolerated(pod, n.Spec.Taints, true) })
	liked, _, mostLiked := raw(must(nodeaffinity.NewPreferredSchedulingTerms(pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)).Score)
	pull, leastPull, mostPull := raw(func(n *corev1.Node) int64 { return t.pull(pod, n) })
	spread := t.spread(pod, nodes)
	for i, node := range nodes {
		totals[node.Name] += 3*(100-100*taints[i]/max(mostTaints, 1)) + 2*(100*liked[i]/max(mostLiked, 1)) + 2*spread[node.Name] +
			2*int64(100*(float64(pull[i]-leastPull)/float64(max(mostPull-leastPull, 1))))
	}
	return totals
}

var (
	scored        = []corev1.ResourceName{"cpu", "memory"}
	tokenRequests = corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("200Mi")}
)

func (t *twin) freeRoom(pod *corev1.Pod, node *corev1.Node) (sum int64) {
	for _, name := range scored {
		total := amount(node.Status.Allocatable, name)
		sum += max(total-requested(name, tokenRequests, append(t.on(node), pod)...), 0) * 100 / total
	}
	return sum / 2
}

func (t *twin) balance(pod *corev1.Pod, node *corev1.Node) int64 {
	if requested("cpu", nil, pod)+requested("memory", nil, pod) == 0 {
		return 0
	}
	share := func(name corev1.ResourceName) float64 {
		return min(float64(requested(name, nil, append(t.on(node), pod)...))/float64(amount(node.Status.Allocatable, name)), 1)
	}
	return int64((1 - math.Abs(share("cpu")-share("memory"))/2) * 100)
}

func (t *twin) images(pod *corev1.Pod, node *corev1.Node) int64 {
	containers, holders, sum := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), 0, int64(0)
	for _, n := range t.nodes {
		holders += len(n.Status.Images)
	}
	for _, c := range containers {
		for _, image := range node.Status.Images {
			if image.Names[0] == c.Image {
				sum += int64(float64(image.SizeBytes) * (float64(holders) / float64(len(t.nodes))))
			}
		}
	}
	least, most := int64(23<<20), int64(len(containers))*1000<<20
	return 100 * (min(max(sum, least), most) - least) / (most - least)
}

func (t *twin) pull(pod *corev1.Pod, node *corev1.Node) (sum int64) {
	t.each(func(other *corev1.Pod, n *corev1.Node) {
		add := func(owner, target *corev1.Pod, term corev1.PodAffinityTerm, weight int32) {
			if together(node, n, term.TopologyKey) && t.matches(owner, term, target) {
				sum += int64(weight)
			}
		}
		for _, pair := range [][2]*corev1.Pod{{pod, other}, {other, pod}} {
			for _, term := range pair[0].Spec.Affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
				add(pair[0], pair[1], term.PodAffinityTerm, term.Weight)
			}
			for _, term := range pair[0].Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
				add(pair[0], pair[1], term.PodAffinityTerm, -term.Weight)
			}
		}
		for _, term := range other.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			add(other, pod, term, 1)
		}
	})
	return sum
}

func (t *twin) spread(pod *corev1.Pod, nodes []*corev1.Node) map[string]int64 {
	soft := constraints(pod.Spec.TopologySpreadConstraints, corev1.ScheduleAnyway)
	keys := soft
	if service := t.services[pod.Namespace]; len(pod.Spec.TopologySpreadConstraints) == 0 && service != nil {
		if selector := (&metav1.LabelSelector{MatchLabels: service.Spec.Selector}); selects(selector, pod.Labels) {
			soft = []corev1.TopologySpreadConstraint{{TopologyKey: corev1.LabelHostname, MaxSkew: 3, LabelSelector: selector}, {TopologyKey: corev1.LabelTopologyZone, MaxSkew: 5, LabelSelector: selector}}
		}
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *corev1.Node) bool { return !hasKeys(n, keys) })
	if len(soft) == 0 || len(nodes) == 0 {
		return nil
	}
	crowding := map[string]int64{}
	for _, node := range nodes {
		sum := 0.0
		for _, c := range soft {
			values := map[string]bool{}
			for _, n := range nodes {
				values[n.Labels[c.TopologyKey]] = true
			}
			count := t.peersOn(pod, c, node)
			if c.TopologyKey != corev1.LabelHostname {
				count = t.domains(pod, c, keys)[node.Labels[c.TopologyKey]]
			}
			if node.Labels[c.TopologyKey] != "" {
				sum += float64(count)*math.Log(float64(len(values)+2)) + float64(c.MaxSkew-1)
			}
		}
		crowding[node.Name] = int64(math.Round(sum))
	}
	all := slices.Collect(maps.Values(crowding))
	for name, value := range crowding {
		if crowding[name] = 100; slices.Max(all) > 0 {
			crowding[name] = 100 * (slices.Max(all) + slices.Min(all) - value) / slices.Max(all)
		}
	}
	return crowding
}
