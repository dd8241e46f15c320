//go:build peers

package security_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/test/scheduling/random"
)

// Sets have names of their own, so a batch of them shares a cluster.
const sets, batch, questionsEach = 10_000, 250, 4

var (
	namespaces = []string{"red", "blue"}
	everything = metav1.ListOptions{LabelSelector: "random"}
)

// set is some roles, some bindings, and questions about them.
type set struct {
	random.Source
	id int
}

func (s set) name(kind string) string { return fmt.Sprintf("%s-%d-%d", kind, s.id, s.IntN(2)) }

func (s set) some(choices ...string) []string {
	return []string{random.Pick(s.Source, choices...), random.Pick(s.Source, choices...)}
}

func (s set) rules(cluster bool) (rules []rbacv1.PolicyRule) {
	for range 1 + s.IntN(3) {
		rule := rbacv1.PolicyRule{Verbs: s.some("get", "list", "*")}
		if cluster && s.OneIn(4) {
			rule.NonResourceURLs = s.some("/logs", "/logs/*", "/lo*", "*", "/other")
		} else if rule.APIGroups, rule.Resources = s.some("", "apps", "*"), s.some("pods", "pods/log", "*/log", "pods/*", "secrets", "*"); s.OneIn(3) {
			rule.ResourceNames = s.some("a", "b", "*", "")
		}
		rules = append(rules, rule)
	}
	return rules
}

func (s set) subjects(cluster bool) (subjects []rbacv1.Subject) {
	for range 1 + s.IntN(3) {
		kind := random.Pick(s.Source, "User", "Group", "ServiceAccount")
		subject := rbacv1.Subject{Kind: kind, Name: s.name("who")}
		if kind == "ServiceAccount" && (cluster || s.OneIn(2)) {
			subject.Namespace = random.Pick(s.Source, namespaces...)
		}
		subjects = append(subjects, subject)
	}
	return subjects
}

func (s set) create(t *testing.T, api *kubernetes.Clientset) {
	ctx, rbac, options := t.Context(), api.RbacV1(), metav1.CreateOptions{}
	meta := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Labels: map[string]string{"random": ""}}
	}
	must(rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta(fmt.Sprintf("role-%d-0", s.id)), Rules: s.rules(true)}, options))
	must(rbac.Roles("red").Create(ctx, &rbacv1.Role{ObjectMeta: meta(s.name("role")), Rules: s.rules(false)}, options))
	must(rbac.RoleBindings(random.Pick(s.Source, "red", "red", "blue")).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta(s.name("binding")), Subjects: s.subjects(false), RoleRef: rbacv1.RoleRef{Kind: random.Pick(s.Source, "Role", "ClusterRole"), Name: s.name("role")},
	}, options))
	must(rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta(s.name("binding")), Subjects: s.subjects(true), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: s.name("role")},
	}, options))
}

func (s set) question() *authorizationv1.SubjectAccessReview {
	pick := func(choices ...string) string { return random.Pick(s.Source, choices...) }
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: pick("", "system:serviceaccount:red:", "system:serviceaccount:blue:") + s.name("who"), Groups: []string{s.name("who"), "system:authenticated"},
	}
	if s.OneIn(5) {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: pick("get", "post"), Path: pick("/logs", "/logs/a", "/logsink", "/apis/x", "/metrics")}
	} else {
		spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: pick("get", "list", "delete", "*"), Group: pick("", "apps"), Resource: pick("pods", "pods", "secrets", "*"), Subresource: pick("", "", "log", "*"),
			Namespace: pick("red", "red", "blue", ""), Name: pick("", "a", "*"),
		}
	}
	return &authorizationv1.SubjectAccessReview{Spec: spec}
}

func allowed(t *testing.T, api *kubernetes.Clientset, question *authorizationv1.SubjectAccessReview) bool {
	return must(api.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), question, metav1.CreateOptions{})).Status.Allowed
}

func TestRandomRolesGetUpstreamsDecisions(t *testing.T) {
	theirs, ours := startUpstream(t), kubernetes.NewForConfigOrDie(clustertest.Start(t, cluster.Config{}).RESTConfig())
	both := []*kubernetes.Clientset{theirs, ours}
	for _, api := range both {
		for _, name := range namespaces {
			must(api.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))
		}
	}
	var yes atomic.Int32
	for first := 0; first < sets && !t.Failed(); first += batch {
		each := func(do func(id int)) {
			var group errgroup.Group
			group.SetLimit(32)
			for id := first; id < first+batch; id++ {
				group.Go(func() error { do(id); return nil })
			}
			_ = group.Wait()
		}
		each(func(id int) {
			for _, api := range both {
				set{random.New(id), id}.create(t, api)
			}
		})
		each(func(id int) {
			s := set{random.New(sets + id), id}
			for range questionsEach {
				question := s.question()
				got := allowed(t, ours, question)
				// Upstream's authorizer learns of a binding a moment after its write.
				for tries := 0; got != allowed(t, theirs, question); tries++ {
					if time.Sleep(200 * time.Millisecond); tries == 5 {
						t.Errorf("set %d: only proa answers %v to %v", id, got, &question.Spec)
						break
					}
				}
				if got {
					yes.Add(1)
				}
			}
		})
		for _, api := range both {
			rbac, now := api.RbacV1(), metav1.DeleteOptions{}
			must(0, errors.Join(rbac.ClusterRoleBindings().DeleteCollection(t.Context(), now, everything),
				rbac.RoleBindings("red").DeleteCollection(t.Context(), now, everything), rbac.RoleBindings("blue").DeleteCollection(t.Context(), now, everything)))
		}
	}
	if t.Logf("%d of %d requests are allowed", yes.Load(), sets*questionsEach); yes.Load() < sets*questionsEach/10 {
		t.Error("that tests too little")
	}
}
