package operator

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/test/rig"
)

// This runs on the stand-ins, unless KUBEBUILDER_ASSETS names other programs.
func TestAPlainEnvtestSuite(t *testing.T) {
	isolate.Require(t)
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		proa := filepath.Join(t.TempDir(), "it's proa")
		must(0, rig.Build(rig.Module+"/cmd/proa", proa))
		t.Setenv("KUBEBUILDER_ASSETS", strings.TrimSpace(string(must(exec.Command(proa, "envtest", t.TempDir()).Output()))))
	}
	began := time.Now()
	env := &envtest.Environment{Scheme: Scheme(), CRDDirectoryPaths: []string{"config/crd"}, WebhookInstallOptions: envtest.WebhookInstallOptions{Paths: []string{"config/webhook"}}}
	// Upstream finds no address of its own in a network without a route.
	env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "192.0.2.1")
	admin := must(env.Start())
	started := time.Since(began)
	t.Cleanup(func() {
		must(0, env.Stop())
		t.Logf("the start took %s, and the suite %s", started, time.Since(began))
	})
	hooks := env.WebhookInstallOptions
	u := operate(t, admin, webhook.Options{Host: hooks.LocalServingHost, Port: hooks.LocalServingPort, CertDir: hooks.LocalServingCertDir})

	site, d := &Site{}, &appsv1.Deployment{}
	must(0, u.Create(t.Context(), &OldSite{ObjectMeta: shop, Count: 2}))
	u.sees("there is a Deployment", d, func() bool { return *d.Spec.Replicas == 2 && d.Spec.Template.Spec.Containers[0].Image == "web:1" })
	d.Status = appsv1.DeploymentStatus{Replicas: 2, ReadyReplicas: 1}
	must(0, u.Status().Update(t.Context(), d))
	u.sees("the status that the test wrote is reported", site, func() bool { return site.Status.Ready == 1 })

	ann := must(env.AddUser(envtest.User{Name: "ann", Groups: []string{"readers"}}, nil))
	reader := must(client.New(ann.Config(), client.Options{Scheme: Scheme()}))
	if err := reader.List(t.Context(), &SiteList{}); !apierrors.IsForbidden(err) {
		t.Errorf("a user without a role got %v", err)
	}
	must(0, u.Create(t.Context(), &rbacv1.Role{ObjectMeta: shop, Rules: []rbacv1.PolicyRule{{Verbs: []string{"list"}, APIGroups: []string{"example.com"}, Resources: []string{"sites"}}}}))
	must(0, u.Create(t.Context(), &rbacv1.RoleBinding{ObjectMeta: shop, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: shop.Name}, Subjects: []rbacv1.Subject{{Kind: "Group", Name: "readers"}}}))
	clustertest.Eventually(t, "the role holds", func() bool { return reader.List(t.Context(), &SiteList{}, client.InNamespace("default")) == nil })
	t.Setenv("KUBECACHEDIR", t.TempDir())
	if out, _, err := must(ann.Kubectl()).Run("get", "sites"); err != nil || !strings.Contains(string(must(io.ReadAll(out))), shop.Name) {
		t.Errorf("kubectl does not list the Site: %v", err)
	}

	must(0, u.Delete(t.Context(), site))
	u.misses("the finalizer lets the Site go", site)
}
