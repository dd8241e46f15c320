// Package static reads the pods that a node runs from files, whatever the cluster says, and makes
// the mirror pods that show them there.
package static

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-run/proa/internal/codec"
	"github.com/proa-run/proa/internal/kinds/core"
	"github.com/proa-run/proa/internal/node/lifecycle"
)

// Upstream's annotations, which kubectl and kubeadm read.
const (
	sourceAnnotation = "kubernetes.io/config.source"
	hashAnnotation   = "kubernetes.io/config.hash"
)

// Is reports whether a pod is a static one, and not its mirror.
func Is(pod *corev1.Pod) bool {
	// A user can copy a UID into an annotation, but a stored pod has a version.
	return pod.ResourceVersion == "" && pod.Annotations[sourceAnnotation] == "file"
}

// Mirrored returns the UID of the static pod that pod shows.
func Mirrored(pod *corev1.Pod) (uid types.UID, isMirror bool) {
	hash, isMirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return types.UID(hash), isMirror
}

// Read returns the pods of a file. A pod's UID follows from its content, so a change makes another pod.
func Read(path, node string) (pods []*corev1.Pod, err error) {
	if info, err := os.Stat(path); err == nil && info.Size() == 0 { // as a write that failed leaves it
		return nil, fmt.Errorf("%s is empty: to end its pods, remove it", path)
	}
	kind := core.Pod()
	err = codec.EachDocument(path, func(document []byte) error {
		pod := &corev1.Pod{}
		oddities, err := codec.Decode(codec.JSON, document, pod)
		if err := errors.Join(err, errors.Join(oddities...)); err != nil {
			return err
		}
		if pod.APIVersion != "v1" || pod.Kind != "Pod" || pod.Name == "" {
			return errors.New("it must be a v1 Pod with a name")
		}
		pod.ObjectMeta = metav1.ObjectMeta{
			Name: pod.Name + "-" + node, Namespace: cmp.Or(pod.Namespace, metav1.NamespaceDefault), Labels: pod.Labels, Annotations: pod.Annotations,
		}
		pod.Spec.NodeName = node
		pod.UID = types.UID(fmt.Sprintf("%.16x", sha256.Sum256(slices.Concat([]byte(node+"\n"), document))))
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, sourceAnnotation, "file")
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, hashAnnotation, string(pod.UID))
		kind.Default(pod)
		kind.Prepare(pod, nil)
		problems := apivalidation.ValidateObjectMeta(&pod.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
		if err := append(problems, kind.Validate(pod, nil)...).ToAggregate(); err != nil {
			return err
		}
		if usesObjects(pod) {
			return errors.New("a static pod can use no ServiceAccount, Secret, ConfigMap or claim")
		}
		pods = append(pods, pod)
		return nil
	})
	return pods, err
}

func usesObjects(pod *corev1.Pod) bool {
	uses := pod.Spec.ServiceAccountName != "" || len(pod.Spec.ImagePullSecrets) > 0
	for _, v := range pod.Spec.Volumes {
		uses = uses || v.HostPath == nil && v.EmptyDir == nil && v.DownwardAPI == nil
	}
	for m := range lifecycle.Members(pod) {
		uses = uses || len(m.EnvFrom) > 0 || slices.ContainsFunc(m.Env, func(v corev1.EnvVar) bool {
			return v.ValueFrom != nil && (v.ValueFrom.SecretKeyRef != nil || v.ValueFrom.ConfigMapKeyRef != nil)
		})
	}
	return uses
}

// Mirror returns the pod that shows a static one. It tolerates every NoExecute taint, as no taint can end the pod.
func Mirror(pod *corev1.Pod, node *corev1.Node) *corev1.Pod {
	mirror := pod.DeepCopy()
	mirror.UID, mirror.Annotations[corev1.MirrorPodAnnotationKey] = "", string(pod.UID)
	mirror.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}}
	mirror.Spec.Tolerations = append(mirror.Spec.Tolerations, corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute})
	return mirror
}
