package api

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAsUpstreamATerminatingNamespaceTakesNoNewObjects(t *testing.T) {
	s := start(t)
	s.do("POST", "~/configmaps", configMap("a", "")).is(201)
	s.do("DELETE", "~", nil).is(200).has("status.phase", "Terminating")
	if causes := s.do("POST", "~/configmaps", configMap("b", "")).is(403).get("details.causes"); !strings.Contains(causes, "NamespaceTerminating") {
		t.Errorf("the causes are %s", causes)
	}
	s.do("PUT", "~/configmaps/a", configMap("a", "changed")).is(200)
	s.do("DELETE", "~/configmaps/a", nil).is(200)
}

func TestAsUpstreamAPodGetsItsAccountAndTolerations(t *testing.T) {
	s := start(t)
	s.do("POST", "~/serviceaccounts", `{"metadata":{"name":"quiet"},"automountServiceAccountToken":false,"imagePullSecrets":[{"name":"pull"}]}`).is(201)
	spec := must(s.CoreV1().Pods(s.ns).Create(t.Context(), pod("a", ""), metav1.CreateOptions{})).Spec
	if spec.ServiceAccountName != "default" || spec.DeprecatedServiceAccount != "default" || len(spec.Tolerations) != 2 || *spec.Tolerations[1].TolerationSeconds != 300 ||
		!strings.HasPrefix(spec.Volumes[0].Name, "kube-api-access-") || *spec.Volumes[0].Projected.DefaultMode != 0o644 || spec.Containers[0].VolumeMounts[0].Name != spec.Volumes[0].Name {
		t.Errorf("the spec is %+v", spec)
	}
	other := pod("b", "")
	other.Spec.ServiceAccountName, other.Spec.Tolerations = "quiet", []corev1.Toleration{{Operator: "Exists"}}
	s.do("POST", "~/pods", other).is(201).has("spec.volumes", "", "spec.imagePullSecrets", `[{"name":"pull"}]`, "spec.tolerations", `[{"operator":"Exists"}]`)
	other.Name, other.Spec.ServiceAccountName = "c", "missing"
	s.do("POST", "~/pods", other).is(403)
}

func TestAPodGetsItsClasses(t *testing.T) {
	s := start(t)
	const priorities, runtimes = "/apis/scheduling.k8s.io/v1/priorityclasses", "/apis/node.k8s.io/v1/runtimeclasses"
	s.do("POST", priorities, `{"metadata":{"name":"usual"},"value":7,"globalDefault":true,"preemptionPolicy":"Never"}`).is(201)
	s.do("POST", priorities, `{"metadata":{"name":"rival"},"value":8,"globalDefault":true}`).is(403)
	s.do("DELETE", priorities+"/system-node-critical", nil).is(403)
	s.do("POST", runtimes, `{"metadata":{"name":"vm"},"handler":"vm","overhead":{"podFixed":{"cpu":"1"}},"scheduling":{"nodeSelector":{"vm":"yes"}}}`).is(201)
	try := func(change func(*corev1.PodSpec)) answer {
		p := pod("p", "")
		change(&p.Spec)
		return s.do("POST", "~/pods?dryRun=All", p)
	}
	try(func(*corev1.PodSpec) {}).has("spec.priority", "7", "spec.priorityClassName", "usual", "spec.preemptionPolicy", "Never")
	try(func(p *corev1.PodSpec) { p.PriorityClassName = "system-node-critical" }).has("spec.priority", "2000001000")
	try(func(p *corev1.PodSpec) { p.PriorityClassName = "missing" }).is(403)
	try(func(p *corev1.PodSpec) { p.Priority = new(int32(9)) }).is(403)
	try(func(p *corev1.PodSpec) { p.RuntimeClassName = new("vm") }).has("spec.overhead.cpu", "1", "spec.nodeSelector.vm", "yes")
	try(func(p *corev1.PodSpec) { p.RuntimeClassName, p.NodeSelector = new("vm"), map[string]string{"vm": "no"} }).is(403)
	try(func(p *corev1.PodSpec) { p.Overhead = corev1.ResourceList{"cpu": resource.MustParse("1")} }).is(403)
}

func TestClaimsIngressesAndNodesGetTheirDefaults(t *testing.T) {
	s := start(t)
	s.do("POST", "/apis/storage.k8s.io/v1/storageclasses", `{"metadata":{"name":"disk","annotations":{"storageclass.kubernetes.io/is-default-class":"true"}},"provisioner":"p"}`).is(201)
	s.do("POST", "~/persistentvolumeclaims", `{"metadata":{"name":"c"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}`).
		has("spec.storageClassName", "disk", "metadata.finalizers", `["kubernetes.io/pvc-protection"]`)
	s.do("PATCH", "~/persistentvolumeclaims/c/status", `{"status":{"phase":"Bound"}}`).is(200)
	const grow = `{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}`
	s.do("PATCH", "~/persistentvolumeclaims/c", grow).is(403)
	s.do("PATCH", "/apis/storage.k8s.io/v1/storageclasses/disk", `{"allowVolumeExpansion":true}`).is(200)
	s.do("PATCH", "~/persistentvolumeclaims/c", grow).is(200)

	const networking = "/apis/networking.k8s.io/v1/"
	s.do("POST", networking+"ingressclasses", `{"metadata":{"name":"web","annotations":{"ingressclass.kubernetes.io/is-default-class":"true"}},"spec":{"controller":"example.com/c"}}`).is(201)
	s.do("POST", networking+"namespaces/"+s.ns+"/ingresses", `{"metadata":{"name":"i"},"spec":{"rules":[{"host":"example.com"}]}}`).has("spec.ingressClassName", "web")
	s.do("POST", "/api/v1/nodes", `{"metadata":{"name":"n"}}`).has("spec.taints", `[{"effect":"NoSchedule","key":"node.kubernetes.io/not-ready"}]`)
}

func TestAsUpstreamALimitRangeDefaultsAndBounds(t *testing.T) {
	s := start(t)
	s.do("POST", "~/limitranges", `{"metadata":{"name":"l"},"spec":{"limits":[
		{"type":"Container","default":{"cpu":"1"},"min":{"cpu":"100m"},"max":{"cpu":"2"},"maxLimitRequestRatio":{"cpu":"3"}},
		{"type":"Pod","max":{"cpu":"3"}}, {"type":"PersistentVolumeClaim","max":{"storage":"1Gi"}}]}}`).is(201)
	try := func(containers string) answer {
		return s.do("POST", "~/pods?dryRun=All", "metadata: {name: p}\nspec: {containers: ["+strings.ReplaceAll(containers, "$", "image: i, resources: ")+"]}", "Content-Type", "application/yaml")
	}
	try("{name: a, ${}}").is(201).has("metadata.annotations", `{"kubernetes.io/limit-ranger":"LimitRanger plugin set: cpu request for container a; cpu limit for container a"}`)
	try("{name: a, ${requests: {cpu: 100m}, limits: {cpu: 300m}}}").is(201)
	try("{name: a, ${requests: {cpu: 100m}, limits: {cpu: 301m}}}").is(403)
	try("{name: a, ${limits: {cpu: 99m}}}").is(403)
	try("{name: a, ${limits: {cpu: 2001m}}}").is(403)
	try("{name: a, ${limits: {cpu: 2}}}, {name: b, ${limits: {cpu: 2}}}").is(403)
	s.do("POST", "~/persistentvolumeclaims", `{"metadata":{"name":"c"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"2Gi"}}}}`).is(403)
}
