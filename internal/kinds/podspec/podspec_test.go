package podspec

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/proa-run/proa/internal/kinds/check"
)

// What upstream 1.34 can answer is tested against its answers, in test/peers. These tests are of
// the rest: newer fields, proa's own limits and warnings, and cost.

// defaulted returns a pod from the YAML of its spec, which gets a container if it has none.
func defaulted(t testing.TB, spec string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	pod.Name = "pod"
	if err := yaml.UnmarshalStrict([]byte("{"+strings.Join(strings.Fields(spec), " ")+"}"), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	if pod.Spec.Containers == nil {
		pod.Spec.Containers = []corev1.Container{{Name: "c", Image: "i"}}
	}
	DefaultPod(pod)
	return pod
}

func validate(pod *corev1.Pod) field.ErrorList {
	return check.Run(func(root check.Field) { ValidatePod(root, pod) })
}

func TestValidation(t *testing.T) {
	projected := func(source string) string { return "volumes: [{name: v, projected: {sources: [{" + source + "}]}}]" }
	const source = "spec.volumes[0].projected.sources[0]"
	for spec, want := range map[string][]string{
		"volumes: [{name: v, image: {reference: i}}]": nil,
		"volumes: [{name: v, image: {pullPolicy: x}}]": {
			"NotSupported spec.volumes[0].image.pullPolicy", "Required spec.volumes[0].image.reference"},

		"hostnameOverride: a.b":                        nil,
		"hostnameOverride: A, hostNetwork: true":       {"Forbidden spec.hostnameOverride", "Invalid spec.hostnameOverride"},
		"hostnameOverride: " + strings.Repeat("a", 65): {"TooLong spec.hostnameOverride"},

		"containers: [{name: c, image: i, restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [1]}}]}]": nil,
		"containers: [{name: c, image: i, restartPolicy: x}]": {"NotSupported spec.containers[0].restartPolicy"},
		"containers: [{name: c, image: i, restartPolicyRules: [{action: x}]}]": {
			"NotSupported spec.containers[0].restartPolicyRules[0].action",
			"Required spec.containers[0].restartPolicy", "Required spec.containers[0].restartPolicyRules[0].exitCodes"},

		"volumes: [{name: v}], containers: [{name: c, image: i, env: [{name: a, valueFrom: {fileKeyRef: {volumeName: v, path: p, key: k}}}]}]": nil,
		"containers: [{name: c, image: i, env: [{name: a, valueFrom: {fileKeyRef: {volumeName: v, path: ../p, key: k}}}]}]": {
			"Invalid spec.containers[0].env[0].valueFrom.fileKeyRef.path", "NotFound spec.containers[0].env[0].valueFrom.fileKeyRef.volumeName"},

		projected(`clusterTrustBundle: {name: "a.io:b:c", path: p}`):                    nil,
		projected("clusterTrustBundle: {}"):                                             {"Required " + source + ".clusterTrustBundle", "Required " + source + ".clusterTrustBundle.path"},
		projected("podCertificate: {signerName: a.io/b, keyType: ED25519, keyPath: p}"): nil,
		projected("podCertificate: {signerName: a, keyType: x, maxExpirationSeconds: 60}"): {
			"Invalid " + source + ".podCertificate.maxExpirationSeconds", "Invalid " + source + ".podCertificate.signerName",
			"NotSupported " + source + ".podCertificate.keyType", "Required " + source + ".podCertificate"},

		// Adding this amount to another would take a gigabyte of digits.
		`resources: {limits: {cpu: 1}}, containers: [{name: a, image: i, resources: {requests: {cpu: "1e999999999"}}}, {name: b, image: i, resources: {requests: {cpu: 1m}}}]`: {
			"Invalid spec.containers[0].resources.requests[cpu]"},
	} {
		var got []string
		for _, err := range validate(defaulted(t, spec)) {
			got = append(got, strings.TrimPrefix(string(err.Type), "FieldValue")+" "+err.Field)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s\n got %q\nwant %q", spec, got, want)
		}
	}
}

func TestAlphaFieldsAreDropped(t *testing.T) {
	with := defaulted(t, `schedulingGroup: {podGroupName: a}, evictionResponders: [{name: a}],
		volumes: [{name: a, emptyDir: {mode: 1}}, {name: b, secret: {defaultUser: 1, items: [{key: k, path: p, user: 1}]}}],
		containers: [{name: c, image: i, lifecycle: {stopSignal: SIGHUP}, volumeMounts: [{name: a, mountPath: /a, bindMountOptions: [noexec]}],
			livenessProbe: {httpGet: {port: 1, protocol: HTTP2}}, readinessProbe: {grpc: {port: 1, mode: TLS}}}]`)
	without := defaulted(t, `volumes: [{name: a}, {name: b, secret: {items: [{key: k, path: p}]}}],
		containers: [{name: c, image: i, volumeMounts: [{name: a, mountPath: /a}],
			livenessProbe: {httpGet: {port: 1}}, readinessProbe: {grpc: {port: 1}}}]`)
	if diff := cmp.Diff(without, with); diff != "" {
		t.Error(diff)
	}
}

func TestWarnings(t *testing.T) {
	for spec, want := range map[string][]string{
		usualSpec: nil,
		"hostUsers: false, resourceClaims: [{name: a, resourceClaimName: a}]": {"spec.hostUsers", "spec.resourceClaims"},
		"volumes: [{name: a, csi: {driver: a}}, {name: b, hostPath: {path: /a}}, {name: c, nfs: {server: a, path: /a}}]": {
			"spec.volumes[0].csi", "spec.volumes[2].nfs"},
		"volumes: [{name: a, configMap: {name: a, items: [{key: a, path: a}, {key: b, path: a.b}, {key: c, path: a/b}]}}]":      {"spec.volumes[0]"},
		"containers: [{name: c, image: i, resources: {requests: {memory: 100m, cpu: 100m}}}]":                                   {"spec.containers[0].resources.requests[memory]"},
		"containers: [{name: c, image: i, env: [{name: A, value: a}, {name: A, value: '$(A)b'}, {name: A, value: c}]}]":         {"spec.containers[0].env[2]"},
		"containers: [{name: c, image: i, ports: [{containerPort: 1}, {containerPort: 1, protocol: UDP}, {containerPort: 1}]}]": {"spec.containers[0].ports[2]"},
		"nodeSelector: {beta.kubernetes.io/os: linux}, hostAliases: [{ip: 010.0.0.1}], imagePullSecrets: [{name: a}, {name: a}]": {
			"spec.hostAliases[0].ip", "spec.imagePullSecrets[1].name", "spec.nodeSelector[beta.kubernetes.io/os]"},
		"topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: DoNotSchedule}]": {"spec.topologySpreadConstraints[0].labelSelector"},
	} {
		pod := defaulted(t, spec)
		var got []string
		for _, warning := range check.Warnings(func(root check.Field) { Warn(root, &pod.ObjectMeta, &pod.Spec) }) {
			path, _, _ := strings.Cut(warning, ": ")
			got = append(got, path)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s\n got %q\nwant %q", spec, got, want)
		}
	}
}

// usualSpec is a pod as admission leaves it.
const usualSpec = `serviceAccountName: default,
	tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}],
	volumes: [{name: access, projected: {sources: [{serviceAccountToken: {path: token}}, {configMap: {name: ca, items: [{key: ca.crt, path: ca.crt}]}},
		{downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}}]}}],
	containers: [{name: web, image: "web:1", ports: [{name: http, containerPort: 80}], env: [{name: A, value: b}],
		resources: {requests: {cpu: 100m, memory: 64Mi}}, readinessProbe: {httpGet: {port: http}}, volumeMounts: [{name: access, mountPath: /access}]}]`

func TestUsualPodAllocatesLittle(t *testing.T) {
	const limit = 40
	pod := defaulted(t, usualSpec)
	if errs := validate(pod); len(errs) > 0 {
		t.Fatal(errs)
	}
	if got := testing.AllocsPerRun(20, func() { validate(pod) }); got > limit {
		t.Errorf("validating a usual pod allocates %v times, more than %d", got, limit)
	}
}

// TestErrorsGrowLinearly repeats the same faulty item in every list that is checked for conflicts.
// A rule that reported each pair would let a small request fill the server's memory.
func TestErrorsGrowLinearly(t *testing.T) {
	errors := func(n int) int {
		list := func(item string) string { return "[" + strings.Repeat(item+",", n) + "]" }
		return len(validate(defaulted(t, fmt.Sprintf(
			"volumes: %s, topologySpreadConstraints: %s, initContainers: %s, containers: [{ports: %s, volumeMounts: %s, volumeDevices: %s, resources: {claims: %s}}]",
			list("{name: a}"), list("{}"), list("{name: a}"), list("{name: a, hostPort: 1}"), list("{name: a}"), list("{name: a}"), list("{name: a}")))))
	}
	if few, many := errors(50), errors(500); few < 50 || many > 11*few {
		t.Errorf("50 items of each list give %d errors, and 500 give %d", few, many)
	}
}

func BenchmarkUsualPod(b *testing.B) {
	pod := defaulted(b, usualSpec)
	b.ReportAllocs()
	for b.Loop() {
		DefaultPod(pod)
		validate(pod)
		check.Warnings(func(root check.Field) { Warn(root, &pod.ObjectMeta, &pod.Spec) })
	}
}
