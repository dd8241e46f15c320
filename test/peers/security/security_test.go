//go:build peers

// Package security_test holds proa's roles and decisions against upstream's, and logs in with its kubectl.
package security_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/proa-run/proa/internal/auth/tokens"
	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
	"github.com/proa-run/proa/internal/isolate"
	"github.com/proa-run/proa/test/issuer"
	"github.com/proa-run/proa/test/upstream"
)

const defaultsFile = "../../../internal/controller/roles/defaults.jsonl"

var (
	kubectl = must(upstream.Program(context.Background(), "kubectl"))
	record  = flag.Bool("record", false, "rewrite the default roles from upstream's")
)

func TestMain(m *testing.M) { isolate.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startUpstream(t *testing.T) *kubernetes.Clientset {
	c := must(upstream.Start(t.Context(), t.TempDir(), upstream.Options{}))
	t.Cleanup(c.Stop)
	return kubernetes.NewForConfigOrDie(c.RESTConfig())
}

func TestTheDefaultRolesAreUpstreams(t *testing.T) {
	api := startUpstream(t).RbacV1().RESTClient()
	var lines bytes.Buffer
	for _, kind := range []string{"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"} {
		list := must(api.Get().Resource(strings.ToLower(kind)+"s").SetHeader("Accept", "application/json").DoRaw(t.Context()))
		for _, item := range gjson.GetBytes(list, "items").Array() {
			object := item.Value().(map[string]any)
			meta := object["metadata"].(map[string]any)
			labels := meta["labels"].(map[string]any)
			if delete(labels, "kubernetes.io/bootstrapping"); len(labels) == 0 {
				delete(meta, "labels")
			}
			for _, key := range []string{"uid", "resourceVersion", "creationTimestamp", "managedFields", "annotations"} {
				delete(meta, key)
			}
			fmt.Fprintf(&lines, `{"kind":%q,%s`+"\n", kind, must(json.Marshal(object))[1:])
		}
	}
	if *record {
		must(0, os.WriteFile(defaultsFile, lines.Bytes(), 0o644))
	}
	if !bytes.Equal(lines.Bytes(), must(os.ReadFile(defaultsFile))) {
		t.Error("they differ: run this test with -record, and read the difference")
	}
}

func TestKubectlLogsInThroughAnIssuer(t *testing.T) {
	login := issuer.Start(t)
	c := clustertest.Start(t, cluster.Config{Security: cluster.Security{OIDC: tokens.OIDC{
		IssuerURL: login.URL, ClientID: issuer.ClientID, CAFile: login.CAFile, UsernameClaim: "email", GroupsClaim: "groups",
	}}})
	admin, own := c.Dir().Join("kubeconfig"), filepath.Join(t.TempDir(), "kubeconfig")
	config := must(clientcmd.LoadFromFile(admin))
	// kubectl has no ID token yet, and must fetch one.
	config.AuthInfos["proa-admin"] = &clientcmdapi.AuthInfo{AuthProvider: &clientcmdapi.AuthProviderConfig{Name: "oidc", Config: map[string]string{
		"idp-issuer-url": login.URL, "client-id": issuer.ClientID, "idp-certificate-authority": login.CAFile, "refresh-token": "dev@example.com",
	}}}
	must(0, clientcmd.WriteToFile(*config, own))
	run := func(kubeconfig, line, want string) {
		t.Helper()
		out, _ := exec.Command(kubectl, append(strings.Fields(line), "--kubeconfig", kubeconfig, "--cache-dir", t.TempDir())...).CombinedOutput()
		if !strings.Contains(string(out), want) {
			t.Errorf("kubectl %s: %q is not in %s", line, want, out)
		}
	}
	run(own, "auth whoami", "dev@example.com")
	run(own, "get serviceaccounts", `User "dev@example.com" cannot list resource "serviceaccounts"`)
	run(admin, "create rolebinding developers --clusterrole cluster-admin --group developers", "created")
	run(own, "get serviceaccounts", "default")
	run(own, "auth can-i create pods", "yes")
	run(own, "auth can-i create pods -n kube-system", "no")
	run(own, "auth can-i --list", "*.*")
	run(own, "create token default", "eyJ")
}
