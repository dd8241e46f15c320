package evolve

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-run/proa/internal/crd/convert"
	"github.com/proa-run/proa/internal/kinds/apiextensions"
)

// Job returns the manifest of a Job that runs proa with some arguments, and of the least rights with which it can migrate.
func (s *Subject) Job(namespace, image string, args []string) ([]byte, error) {
	hash := sha256.Sum256(fmt.Append(nil, namespace, args))
	name := fmt.Sprintf("migrate-%.40s-%x", s.Spec.Names.Plural, hash[:3])
	rbac := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
	}
	global, local := metav1.ObjectMeta{Name: name}, metav1.ObjectMeta{Name: name, Namespace: namespace}
	account, definitions := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}}, apiextensions.Resource
	objects := []any{
		corev1.ServiceAccount{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: local},
		rbacv1.ClusterRole{TypeMeta: rbac("ClusterRole"), ObjectMeta: global, Rules: []rbacv1.PolicyRule{
			{Verbs: []string{"get", "patch"}, APIGroups: []string{definitions.Group}, Resources: []string{definitions.Resource}, ResourceNames: []string{s.Name}},
			{Verbs: []string{"patch"}, APIGroups: []string{definitions.Group}, Resources: []string{definitions.Resource + "/status"}, ResourceNames: []string{s.Name}},
			{Verbs: []string{"get", "list", "update"}, APIGroups: []string{s.Spec.Group}, Resources: []string{s.Spec.Names.Plural}},
		}},
		rbacv1.ClusterRoleBinding{TypeMeta: rbac("ClusterRoleBinding"), ObjectMeta: global, Subjects: account, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name}},
	}
	if c := s.Spec.Conversion; c != nil && c.Webhook != nil && convert.Target(s.Stored).URL == "" {
		service := convert.Target(s.Stored).Service
		beside := metav1.ObjectMeta{Name: name, Namespace: service.Namespace}
		objects = append(objects, rbacv1.Role{TypeMeta: rbac("Role"), ObjectMeta: beside, Rules: []rbacv1.PolicyRule{
			{Verbs: []string{"create"}, APIGroups: []string{""}, Resources: []string{"services/proxy"}, ResourceNames: []string{fmt.Sprintf("https:%s:%d", service.Name, service.Port)}},
		}}, rbacv1.RoleBinding{TypeMeta: rbac("RoleBinding"), ObjectMeta: beside, Subjects: account, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name}})
	}
	objects = append(objects, batchv1.Job{TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: local, Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		ServiceAccountName: name, RestartPolicy: corev1.RestartPolicyNever,
		Containers: []corev1.Container{{Name: "migrate", Image: image, Args: args, SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(65534)), RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}}},
	}}}})
	documents := make([][]byte, len(objects))
	for i, obj := range objects {
		var err error
		if documents[i], err = yaml.Marshal(obj); err != nil {
			return nil, err
		}
	}
	return bytes.Join(documents, []byte("---\n")), nil
}
