package namespace

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-run/proa/internal/client"
)

var secretsResource = corev1.SchemeGroupVersion.WithResource("secrets")

func TestPodsGoBeforeAllElse(t *testing.T) {
	running, stopping := &corev1.Pod{}, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}}
	secret := &corev1.Secret{}
	for name, c := range map[string]struct{ has, want contents }{
		"a pod runs":   {contents{podsResource: {running, stopping}, secretsResource: {secret}}, contents{podsResource: {running}}},
		"a pod stops":  {contents{podsResource: {stopping}, secretsResource: {secret}}, contents{}},
		"no pod stays": {contents{secretsResource: {secret}}, contents{secretsResource: {secret}}},
	} {
		if diff := cmp.Diff(c.want, c.has.next()); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestConditionsNameWhatHoldsAndThenStandStill(t *testing.T) {
	held := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{"example.com/b", "example.com/a"}}}
	left := contents{secretsResource: {held, &corev1.Secret{}}, podsResource: {&corev1.Pod{}}}
	failed := map[client.Resource]error{podsResource: errors.New("refused")}
	first := conditions(nil, left, failed, time.Unix(100, 0))

	holding := map[string]string{}
	for _, c := range first {
		if c.Status == corev1.ConditionTrue {
			holding[c.Reason] = c.Message
		}
	}
	want := map[string]string{
		"ContentDeletionFailed": "Could not delete pods: refused",
		"SomeResourcesRemain":   "Objects remain: pods (1), secrets (2)",
		"SomeFinalizersRemain":  "Finalizers hold objects: example.com/a (1), example.com/b (1)",
	}
	if diff := cmp.Diff(want, holding); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(first, conditions(first, left, failed, time.Unix(200, 0))); diff != "" {
		t.Errorf("the same state, later, changed the conditions: %s", diff)
	}
}
