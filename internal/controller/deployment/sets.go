package deployment

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/proa-run/proa/internal/controller/revision"
)

// kubectl reads these annotations.
const (
	revisionAnnotation = "deployment.kubernetes.io/revision"
	// historyAnnotation lists the revisions that a set had before it was rolled back to.
	historyAnnotation = "deployment.kubernetes.io/revision-history"
	// desiredAnnotation and maxAnnotation hold replicas, without and with maxSurge, as they were
	// when the set was last sized.
	desiredAnnotation = "deployment.kubernetes.io/desired-replicas"
	maxAnnotation     = "deployment.kubernetes.io/max-replicas"

	hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
	// maxHistory is how many revisions historyAnnotation lists.
	maxHistory = 200
)

// notInherited are the annotations of a Deployment that its new set does not get.
var notInherited = []string{
	corev1.LastAppliedConfigAnnotation, appsv1.DeprecatedRollbackTo,
	revisionAnnotation, historyAnnotation, desiredAnnotation, maxAnnotation,
}

// newSet returns the set for the Deployment's template.
func (r rollout) newSet(replicas int32) *appsv1.ReplicaSet {
	hash := revision.Hash(&r.d.Spec.Template, ptr.Deref(r.d.Status.CollisionCount, 0))
	template, selector := r.d.Spec.Template.DeepCopy(), r.d.Spec.Selector.DeepCopy()
	template.Labels = labels.Merge(template.Labels, labels.Set{hashLabel: hash})
	selector.MatchLabels = labels.Merge(selector.MatchLabels, labels.Set{hashLabel: hash})
	rs := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.d.Namespace, Name: revision.Name(r.d.Name, hash, validation.DNS1123SubdomainMaxLength),
			Labels:          maps.Clone(template.Labels),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(r.d, kind)},
		},
		Spec: appsv1.ReplicaSetSpec{Selector: selector, Template: *template},
	}
	r.promote(rs)
	r.resize(rs, replicas)
	return rs
}

// edited returns rs as it should be, or rs itself if it already is. The result shares its template.
func (r rollout) edited(rs *appsv1.ReplicaSet, targets sizes) *appsv1.ReplicaSet {
	edited := ptr.To(*rs)
	edited.Annotations = maps.Clone(rs.Annotations)
	if rs == r.fresh {
		r.promote(edited)
	}
	if target, ok := targets[rs]; ok && (target > 0 || size(rs) > 0) {
		r.resize(edited, target)
	}
	if size(edited) == size(rs) && edited.Spec.MinReadySeconds == rs.Spec.MinReadySeconds && maps.Equal(edited.Annotations, rs.Annotations) {
		return rs
	}
	return edited
}

// promote makes rs the latest revision.
func (r rollout) promote(rs *appsv1.ReplicaSet) {
	rs.Spec.MinReadySeconds = r.d.Spec.MinReadySeconds
	for key, value := range r.d.Annotations {
		if !slices.Contains(notInherited, key) {
			metav1.SetMetaDataAnnotation(&rs.ObjectMeta, key, value)
		}
	}
	next := int64(1)
	for _, old := range r.old {
		next = max(next, revisionOf(old)+1)
	}
	if revisionOf(rs) >= next {
		return
	}
	if former, ok := rs.Annotations[revisionAnnotation]; ok {
		history := append(strings.FieldsFunc(rs.Annotations[historyAnnotation], func(c rune) bool { return c == ',' }), former)
		rs.Annotations[historyAnnotation] = strings.Join(history[max(0, len(history)-maxHistory):], ",")
	}
	setNumber(rs, revisionAnnotation, next)
}

func (r rollout) resize(rs *appsv1.ReplicaSet, replicas int32) {
	most, _ := bounds(r.d)
	rs.Spec.Replicas = &replicas
	setNumber(rs, desiredAnnotation, int64(*r.d.Spec.Replicas))
	setNumber(rs, maxAnnotation, int64(most))
}

// rewritten returns an error if the last two sets made for this template were both changed, and
// alike. Taking that for one more hash collision would create sets without end.
func (r rollout) rewritten() error {
	collisions := ptr.Deref(r.d.Status.CollisionCount, 0)
	if collisions == 0 {
		return nil
	}
	hashes := []string{revision.Hash(&r.d.Spec.Template, collisions-1), revision.Hash(&r.d.Spec.Template, collisions)}
	made := slices.DeleteFunc(slices.Clone(r.old), func(rs *appsv1.ReplicaSet) bool { return !slices.Contains(hashes, rs.Labels[hashLabel]) })
	if len(made) < 2 || !sameTemplate(made[0].Spec.Template, made[1].Spec.Template) {
		return nil
	}
	return fmt.Errorf("ReplicaSets %s and %s were made from this template, but something changed both; "+
		"if a mutating webhook did, have it change the Deployment or the pods instead", made[0].Name, made[1].Name)
}

func sameTemplate(a, b corev1.PodTemplateSpec) bool {
	a.Labels, b.Labels = maps.Clone(a.Labels), maps.Clone(b.Labels)
	delete(a.Labels, hashLabel)
	delete(b.Labels, hashLabel)
	return equality.Semantic.DeepEqual(&a, &b)
}

// revisionOf is 0 for a set without a revision, such as one that was adopted.
func revisionOf(rs *appsv1.ReplicaSet) int64 {
	n, _ := number(rs, revisionAnnotation)
	return n
}

func number(rs *appsv1.ReplicaSet, annotation string) (int64, bool) {
	n, err := strconv.ParseUint(rs.Annotations[annotation], 10, 62)
	if err != nil {
		return 0, false
	}
	return int64(n), true
}

func setNumber(rs *appsv1.ReplicaSet, annotation string, n int64) {
	metav1.SetMetaDataAnnotation(&rs.ObjectMeta, annotation, strconv.FormatInt(n, 10))
}
