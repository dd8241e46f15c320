package crispec

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-run/proa/internal/node/lifecycle"
)

func podWith(t *testing.T, spec string) *corev1.Pod {
	pod := &corev1.Pod{}
	pod.Namespace, pod.Name = "shop", "web-0"
	if err := yaml.UnmarshalStrict([]byte(spec), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	return pod
}

func firstContainer(pod *corev1.Pod, image *cri.Image) (*cri.ContainerConfig, error) {
	run := lifecycle.Start{Member: lifecycle.Member{Container: &pod.Spec.Containers[0]}}
	return Node{Memory: 1 << 30}.Container(pod, run, Inputs{Image: image})
}

func TestResources(t *testing.T) {
	for spec, want := range map[string]string{
		`containers: [{}]`: "2 0 0 999",
		`containers: [{resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {cpu: 1500m, memory: 1Mi}}}]`: "256 150000 1048576 750",
		`containers: [{resources: {requests: {cpu: 1k, memory: 1Ei}, limits: {cpu: 1m}}}]`:                     "262144 1000 0 3",
		`{resources: {limits: {memory: 1Ki}}, containers: [{}]}`:                                               "2 0 1024 999",
	} {
		config, err := firstContainer(podWith(t, spec), &cri.Image{})
		if err != nil {
			t.Fatal(err)
		}
		r := config.Linux.Resources
		if got := fmt.Sprint(r.CpuShares, r.CpuQuota, r.MemoryLimitInBytes, r.OomScoreAdj); got != want {
			t.Errorf("%s: shares, quota, memory and OOM score are %s, want %s", spec, got, want)
		}
	}
}

func TestRunAsNonRoot(t *testing.T) {
	for _, c := range []struct {
		own     string
		image   *cri.Image
		refused bool
	}{
		{`{}`, &cri.Image{}, true},
		{`{}`, &cri.Image{Username: "app"}, true},
		{`{}`, &cri.Image{Uid: &cri.Int64Value{Value: 7}}, false},
		{`{runAsUser: 0}`, &cri.Image{Uid: &cri.Int64Value{Value: 7}}, true},
		{`{runAsUser: 7}`, &cri.Image{Username: "root"}, false},
		{`{runAsNonRoot: false}`, &cri.Image{}, false},
	} {
		pod := podWith(t, `{securityContext: {runAsNonRoot: true}, containers: [{securityContext: `+c.own+`}]}`)
		if _, err := firstContainer(pod, c.image); (err != nil) != c.refused {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestProtectionsReachTheRuntime(t *testing.T) {
	config, err := firstContainer(podWith(t, `
securityContext: {seccompProfile: {type: RuntimeDefault}, fsGroup: 5, supplementalGroups: [6]}
containers:
- lifecycle: {stopSignal: SIGRTMIN+1}
  securityContext: {allowPrivilegeEscalation: false, appArmorProfile: {type: Localhost, localhostProfile: tight}}`), &cri.Image{})
	if err != nil {
		t.Fatal(err)
	}
	s := config.Linux.SecurityContext
	got := fmt.Sprintln(s.Seccomp.ProfileType, s.Apparmor.ProfileType, s.Apparmor.LocalhostRef, s.NoNewPrivs, s.SupplementalGroups, config.StopSignal)
	if want := "RuntimeDefault Localhost tight true [5 6] SIGNAL_SIGRTMINPLUS1\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNames(t *testing.T) {
	pod := podWith(t, `
subdomain: web
hostAliases: [{ip: 10.1.1.1, hostnames: [a, b]}]
dnsConfig: {nameservers: [10.0.0.1, 10.0.0.2], options: [{name: ndots, value: "2"}]}`)
	if got := Hosts(pod, "10.0.0.9", ""); !strings.HasSuffix(got, "10.0.0.9\tweb-0.web.shop.svc.cluster.local\tweb-0\n10.1.1.1\ta\tb\n") {
		t.Errorf("/etc/hosts is %q", got)
	}
	pod.Name = strings.Repeat("a", 62) + "-long"
	config := Node{ResolvConf: "# note\nnameserver 10.0.0.1\nsearch lan\noptions ndots:5 edns0"}.Sandbox(pod, 0, "")
	if config.Hostname != strings.Repeat("a", 62) {
		t.Errorf("the hostname is %q", config.Hostname)
	}
	if got := fmt.Sprint(config.DnsConfig.Servers, config.DnsConfig.Searches, config.DnsConfig.Options); got != "[10.0.0.1 10.0.0.2] [lan] [edns0 ndots:2]" {
		t.Errorf("the resolver's configuration is %s", got)
	}
}

func TestUnsupportedNamesTheCause(t *testing.T) {
	for spec, want := range map[string]string{
		`hostUsers: false`:              "hostUsers",
		`resourceClaims: [{name: gpu}]`: "resourceClaims",
		`hostUsers: true`:               "<nil>",
	} {
		if got := fmt.Sprint(Unsupported(podWith(t, spec))); !strings.Contains(got, want) {
			t.Errorf("%s: %s", spec, got)
		}
	}
}
