package autoscaling

import (
	"maps"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"github.com/proa-run/proa/internal/kinds"
)

func TestFirstVersionCarriesTheRestInAnnotations(t *testing.T) {
	stored := &autoscaler{}
	if err := yaml.UnmarshalStrict([]byte(`
metadata: {annotations: {own: kept}}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  metrics:
  - {type: Object, object: {describedObject: {kind: Service, name: web}, metric: {name: hits}, target: {type: AverageValue, averageValue: "2"}}}
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}
  behavior: {scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 60}], tolerance: 50m}}
status:
  conditions: [{type: AbleToScale, status: "True"}]
`), stored); err != nil {
		t.Fatal(err)
	}
	setDefaults(stored)
	shown := toV1(stored)
	want := map[string]string{
		"own":             "kept",
		metricsAnnotation: `[{"type":"Object","object":{"target":{"kind":"Service","name":"web"},"metricName":"hits","targetValue":"0","averageValue":"2"}}]`,
		behaviorAnnotation: `{"ScaleUp":{"StabilizationWindowSeconds":0,"SelectPolicy":"Max","Policies":[{"Type":"Pods","Value":1,"PeriodSeconds":60}],"Tolerance":"50m"},` +
			`"ScaleDown":{"StabilizationWindowSeconds":null,"SelectPolicy":"Max","Policies":[{"Type":"Percent","Value":100,"PeriodSeconds":15}],"Tolerance":null}}`,
		conditionsAnnotation: `[{"type":"AbleToScale","status":"True","lastTransitionTime":null}]`,
	}
	if diff := gocmp.Diff(want, shown.Annotations); diff != "" || *shown.Spec.TargetCPUUtilizationPercentage != 70 {
		t.Errorf("the target is %d%%, and the annotations differ by\n%s", *shown.Spec.TargetCPUUtilizationPercentage, diff)
	}
	if back := toStored(shown); !equality.Semantic.DeepEqual(back, stored) {
		t.Errorf("writing it back changes it:\n%s", gocmp.Diff(stored, back))
	}

	kind := HorizontalPodAutoscalerV1()
	for _, c := range []struct {
		prepare func(obj, old kinds.Object)
		kept    []string
	}{
		{kind.Prepare, []string{conditionsAnnotation}},
		{kind.Status.Prepare, []string{behaviorAnnotation, metricsAnnotation}},
	} {
		bare := &autoscalerV1{}
		c.prepare(bare, shown)
		if got := slices.Sorted(maps.Keys(bare.Annotations)); !slices.Equal(got, c.kept) {
			t.Errorf("a write without annotations keeps %v, want %v", got, c.kept)
		}
	}
}
