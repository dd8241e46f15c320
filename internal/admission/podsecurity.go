package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	psadmission "k8s.io/pod-security-admission/admission"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/registry"
)

// checkedPods bounds the pods that are looked at when a namespace gets a stricter level.
const checkedPods = 3000

var (
	privileged = api.LevelVersion{Level: api.LevelPrivileged, Version: api.LatestVersion()}
	unlabelled = api.Policy{Enforce: privileged, Audit: privileged, Warn: privileged}
	standards  = sync.OnceValue(func() policy.Evaluator {
		evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
		if err != nil {
			panic(err)
		}
		return evaluator
	})
)

// podSecurity holds pods to the standards that their namespace's labels name.
func podSecurity(c client.Interface) registry.Plugin {
	namespaces, pods := client.For[*corev1.Namespace](c), client.For[*corev1.Pod](c)
	return registry.Plugin{Name: "PodSecurity", Validate: func(_ context.Context, w *registry.Write) error {
		if namespace, ok := w.Object.(*corev1.Namespace); ok {
			return checkLevels(w, namespace, pods)
		}
		var extractor psadmission.DefaultPodSpecExtractor
		if w.Object == nil || w.Subresource != "" && w.Subresource != "ephemeralcontainers" || !extractor.HasPodSpec(w.Kind.Resource().GroupResource()) {
			return nil
		}
		namespace, ok := namespaces.Get(client.Key{Name: w.Namespace})
		if !ok {
			return nil
		}
		levels, _ := api.PolicyToEvaluate(namespace.Labels, unlabelled)
		pod, isPod := w.Object.(*corev1.Pod)
		if old, ok := w.Old.(*corev1.Pod); levels.FullyPrivileged() || ok && sameImages(pod, old) {
			return nil
		}
		meta, spec, err := extractor.ExtractPodSpec(w.Object)
		if err != nil || spec == nil {
			return err
		}
		judge := func(level api.LevelVersion) string {
			if result := policy.AggregateCheckResults(standards().EvaluatePod(level, meta, spec)); !result.Allowed {
				return fmt.Sprintf("PodSecurity %q: %s", level, result.ForbiddenDetail())
			}
			return ""
		}
		if breach := judge(levels.Audit); breach != "" {
			w.Note("pod-security.kubernetes.io/audit-violations", "would violate "+breach)
		}
		if breach := judge(levels.Enforce); breach != "" && isPod {
			return forbid(w, "violates %s", breach)
		}
		if breach := judge(levels.Warn); breach != "" {
			w.Warnings = append(w.Warnings, "would violate "+breach)
		}
		return nil
	}}
}

// sameImages reports whether an update leaves a pod running what it ran, so that it can still be relabelled or released.
func sameImages(pod, old *corev1.Pod) bool {
	same := func(a, b corev1.Container) bool { return a.Image == b.Image }
	return slices.EqualFunc(pod.Spec.Containers, old.Spec.Containers, same) && slices.EqualFunc(pod.Spec.InitContainers, old.Spec.InitContainers, same) &&
		len(pod.Spec.EphemeralContainers) == len(old.Spec.EphemeralContainers)
}

// checkLevels refuses labels that name no level, and warns of the pods that a new one would refuse.
func checkLevels(w *registry.Write, namespace *corev1.Namespace, pods client.Typed[*corev1.Pod]) error {
	levels, wrong := api.PolicyToEvaluate(namespace.Labels, unlabelled)
	var before map[string]string
	if w.Old != nil {
		before = w.Old.GetLabels()
	}
	was, wasWrong := api.PolicyToEvaluate(before, unlabelled)
	if len(wrong) > 0 && fmt.Sprint(wrong) != fmt.Sprint(wasWrong) {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Namespace"}, namespace.Name, wrong)
	}
	if levels.Enforce == was.Enforce || levels.Enforce.Level == api.LevelPrivileged {
		return nil
	}
	existing, byReason := pods.List(client.Query{Namespace: namespace.Name}), map[string][]string{}
	for _, pod := range existing[:min(len(existing), checkedPods)] {
		if result := policy.AggregateCheckResults(standards().EvaluatePod(levels.Enforce, &pod.ObjectMeta, &pod.Spec)); !result.Allowed {
			byReason[result.ForbiddenReason()] = append(byReason[result.ForbiddenReason()], pod.Name)
		}
	}
	if len(byReason) > 0 {
		w.Warnings = append(w.Warnings, fmt.Sprintf("existing pods in namespace %q violate the new PodSecurity enforce level %q", namespace.Name, levels.Enforce))
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		names := byReason[reason]
		if len(names) > 3 {
			names = append(names[:3], fmt.Sprintf("and %d more", len(names)-3))
		}
		w.Warnings = append(w.Warnings, strings.Join(names, ", ")+": "+reason)
	}
	return nil
}
