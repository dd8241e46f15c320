package garbage

import (
	"fmt"
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestPlan(t *testing.T) {
	plain := &metav1.ObjectMeta{}
	alreadyWaiting := &metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}, Finalizers: []string{metav1.FinalizerDeleteDependents}}
	for name, c := range map[string]struct {
		meta  metav1.ObjectMeta
		fates []fate
		owns  []metav1.Object
		want  step
	}{
		"no owner":                       {},
		"a living owner":                 {fates: []fate{alive}},
		"one of three owners lives":      {fates: []fate{gone, alive, waiting}, want: step{forget: []types.UID{"0", "2"}}},
		"every owner is gone":            {fates: []fate{gone, gone}, owns: []metav1.Object{plain}, want: step{delete: "Background"}},
		"a leaf below a waiting owner":   {fates: []fate{waiting}, want: step{delete: "Background"}},
		"a branch below a waiting owner": {fates: []fate{waiting}, owns: []metav1.Object{plain}, want: step{delete: "Foreground"}},
		"a possible cycle":               {fates: []fate{waiting}, owns: []metav1.Object{alreadyWaiting}, want: step{delete: "Foreground", unblock: true}},
		"its own policy decides":         {meta: metav1.ObjectMeta{Finalizers: []string{"orphan"}}, fates: []fate{gone}, want: step{delete: "Orphan"}},
		"already being deleted":          {meta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}, fates: []fate{gone}},
	} {
		for i := range c.fates {
			c.meta.OwnerReferences = append(c.meta.OwnerReferences, metav1.OwnerReference{UID: types.UID(fmt.Sprint(i))})
		}
		if got := plan(&c.meta, c.fates, func() []metav1.Object { return c.owns }); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
