package quota

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// amounts reads "cpu=1 pods=2".
func amounts(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, pair := range strings.Fields(text) {
		name, amount, _ := strings.Cut(pair, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

func worded(list corev1.ResourceList) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(list)) {
		pairs = append(pairs, fmt.Sprintf("%s=%s", name, new(list[name])))
	}
	return strings.Join(pairs, " ")
}

func podWith(requests, limits string) *corev1.Pod {
	return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
		{Name: "app", Resources: corev1.ResourceRequirements{Requests: amounts(requests), Limits: amounts(limits)}},
	}}}
}

func TestCost(t *testing.T) {
	const gold = "gold.storageclass.storage.k8s.io/requests.storage"
	quota := &corev1.ResourceQuota{Status: corev1.ResourceQuotaStatus{Hard: amounts(
		"pods=9 cpu=9 limits.memory=9 requests.example.com/gpu=9 services.nodeports=9 count/jobs.batch=9 " + gold + "=9")}}
	service := func(kind corev1.ServiceType) *corev1.Service {
		return &corev1.Service{Spec: corev1.ServiceSpec{Type: kind, Ports: make([]corev1.ServicePort, 2)}}
	}
	claim := func(class, size string) *corev1.PersistentVolumeClaim {
		return &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class, Resources: corev1.VolumeResourceRequirements{Requests: amounts("storage=" + size)},
		}}
	}
	for name, c := range map[string]struct {
		change change
		want   string
	}{
		"a new pod":             {change{pods, podWith("cpu=250m memory=1Gi example.com/gpu=1", "memory=2Gi"), nil}, "cpu=250m limits.memory=2Gi pods=1 requests.example.com/gpu=1"},
		"a resize up and down":  {change{pods, podWith("cpu=3", "memory=1Gi"), podWith("cpu=1", "memory=2Gi")}, "cpu=2"},
		"a Service opens ports": {change{services, service("NodePort"), service("ClusterIP")}, "services.nodeports=2"},
		"a claim grows":         {change{claims, claim("gold", "3Gi"), claim("gold", "1Gi")}, gold + "=2Gi"},
		"another class":         {change{claims, claim("tin", "3Gi"), nil}, ""},
		"any other kind":        {change{schema.GroupResource{Group: "batch", Resource: "jobs"}, &metav1.PartialObjectMetadata{}, nil}, "count/jobs.batch=1"},
	} {
		if got := worded(c.change.cost(quota)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestCheck(t *testing.T) {
	for _, c := range []struct{ hard, used, requests, want string }{
		{"cpu=1", "cpu=600m", "cpu=400m", ""},
		{"cpu=1", "cpu=600m", "cpu=401m", "exceeded quota: q has no room for 401m cpu with 600m of 1 in use"},
		{"cpu=1 secrets=0", "cpu=0 secrets=5", "cpu=1", ""},
		{"cpu=1", "", "cpu=1", "status unknown for quota"},
		{"limits.cpu=1", "limits.cpu=0", "cpu=1", `must specify limits.cpu for container "app"`},
		{"ephemeral-storage=1", "ephemeral-storage=0", "", ""},
	} {
		quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "q"}, Status: corev1.ResourceQuotaStatus{Hard: amounts(c.hard), Used: amounts(c.used)}}
		err := change{resource: pods, obj: podWith(c.requests, "")}.check(quota)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAPodOnADeadNodeStopsCounting(t *testing.T) {
	pod, deadline := podWith("cpu=1", ""), time.Unix(1000, 0)
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{Time: deadline}, new(int64(30))
	for after, want := range map[time.Duration]string{29 * time.Second: "count/pods=1 cpu=1 pods=1 requests.cpu=1", 30 * time.Second: "count/pods=1"} {
		if got := worded(Usage(pods, pod, deadline.Add(after))); got != want {
			t.Errorf("%s past its deadline: got %q, want %q", after, got, want)
		}
	}
}

func TestCovers(t *testing.T) {
	pod := &corev1.Pod{
		Spec: corev1.PodSpec{PriorityClassName: "high", Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{PodAffinityTerm: corev1.PodAffinityTerm{Namespaces: []string{"other"}}}},
		}}},
		Status: corev1.PodStatus{QOSClass: corev1.PodQOSBestEffort},
	}
	for text, want := range map[string]bool{
		"BestEffort Exists": true, "NotBestEffort Exists": false, "Terminating Exists": false, "NotTerminating Exists": true,
		"PriorityClass In high": true, "PriorityClass NotIn high": false, "PriorityClass NotIn low": true, "PriorityClass DoesNotExist": false,
		"CrossNamespacePodAffinity Exists": true, "VolumeAttributesClass Exists": false,
	} {
		words := strings.Fields(text)
		quota := &corev1.ResourceQuota{Spec: corev1.ResourceQuotaSpec{ScopeSelector: &corev1.ScopeSelector{MatchExpressions: []scope{
			{ScopeName: corev1.ResourceQuotaScope(words[0]), Operator: corev1.ScopeSelectorOperator(words[1]), Values: words[2:]},
		}}}}
		if Covers(quota, pod) != want || Covers(quota, &corev1.Secret{}) {
			t.Errorf("%s: want %t for the pod, and false for a Secret", text, want)
		}
	}
}
