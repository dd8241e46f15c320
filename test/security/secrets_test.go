package security

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/proa-run/proa/internal/audit"
	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/datadir"
	"github.com/proa-run/proa/internal/pki"
	"github.com/proa-run/proa/test/rig"
)

const hush = "correct-horse-battery-staple"

func secret(name string) string {
	return "{metadata: {name: " + name + "}, stringData: {k: " + hush + "}}"
}

func TestNoFileHoldsASecretBeforeOrAfterARotation(t *testing.T) {
	t.Parallel()
	config := cluster.Config{DataDir: t.TempDir(), Security: cluster.Security{SecretsKeyFile: filepath.Join(t.TempDir(), "key")}}
	admin := startWith(t, config)
	admin.Post(core+"configmaps", "{metadata: {name: c}, data: {k: plain-for-all-to-see}}").Is(201)
	for i := range 100 {
		admin.Post(core+"secrets", secret(fmt.Sprint("before-", i))).Is(201)
	}
	search := func() {
		t.Helper()
		if secret, plain := must(rig.FilesHolding(config.DataDir, hush)), must(rig.FilesHolding(config.DataDir, "plain-for-all-to-see")); len(secret) > 0 || len(plain) == 0 {
			t.Fatalf("the Secret is in %v, and the ConfigMap in %v", secret, plain)
		}
	}
	search()
	keys := func() []string { return strings.Fields(string(must(os.ReadFile(config.Security.SecretsKeyFile)))) }
	first := keys()[0]

	// One rotation is cut short, and the server stops.
	cut := func(context.Context, []byte) error { return errors.New("cut short") }
	if _, err := admin.Server().Store.Rotate(t.Context(), pki.NewSecretKey(), cut); err == nil || len(keys()) != 2 {
		t.Fatalf("the rotation ended with %v and %d keys", err, len(keys()))
	}
	admin.Post(core+"secrets", secret("between")).Is(201)
	must(0, admin.Stop())
	admin = startWith(t, config)
	var writers sync.WaitGroup
	for i := range 50 {
		writers.Go(func() { admin.Post(core+"secrets", secret(fmt.Sprint("during-", i))) })
	}
	admin.Post(cluster.RotationPath, "").Is(200)
	writers.Wait()
	must(0, admin.Stop())
	if search(); len(keys()) != 1 || keys()[0] == first {
		t.Fatal("the former key is still there")
	}
	admin = startWith(t, config)
	if all := admin.Get(core + "secrets").Is(200); all.Field("items.#") != "151" {
		t.Errorf("%s Secrets can be read", all.Field("items.#"))
	}
	must(0, admin.Stop())
	config.Security.SecretsKeyFile = ""
	if _, err := cluster.Start(t.Context(), config); !strings.Contains(fmt.Sprint(err), "secrets.key is missing") {
		t.Errorf("a start without the key ends with %v", err)
	}
}

func TestAFirstFormatDirectoryGetsItsNewKeysOnce(t *testing.T) {
	t.Parallel()
	config := cluster.Config{DataDir: t.TempDir()}
	admin := startWith(t, config)
	admin.Post(core+"secrets", secret("s")).Is(201)
	must(0, admin.Stop())
	marker, signing := admin.Dir().Join("proa.json"), admin.Dir().Join("keys", "accounts.key")
	must(0, os.WriteFile(marker, []byte(strings.Replace(string(must(os.ReadFile(marker))), fmt.Sprint(`"format": `, datadir.Format), `"format": 1`, 1)), 0o600))
	must(0, os.Remove(signing))
	must(0, os.Remove(admin.Dir().Join("keys", "front-proxy-ca.pem")))
	admin = startWith(t, config)
	admin.Get(core + "secrets/s").Is(200)
	must(0, admin.Stop())
	must(0, os.Remove(signing))
	if _, err := cluster.Start(t.Context(), config); !strings.Contains(fmt.Sprint(err), "accounts.key is missing") {
		t.Errorf("the second start ends with %v", err)
	}
}

func TestTheAuditLogFollowsItsPolicyAndHoldsNoSecret(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	log := must(os.Create(filepath.Join(dir, "server.log")))
	t.Cleanup(func() { _ = log.Close() })
	admin := startWith(t, cluster.Config{Log: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})), Security: cluster.Security{Audit: audit.Config{
		Path: filepath.Join(dir, "audit.log"), PolicyFile: writeFile(t, `{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [RequestReceived], omitManagedFields: true,
 rules: [{level: None, nonResourceURLs: [/readyz]}, {level: RequestResponse}]}`),
	}}})
	admin.Get("/readyz").Is(200)
	id := admin.Post(core+"configmaps", "{metadata: {name: c}, data: {k: visible}}").Is(201).Header.Get("Audit-Id")
	admin.Post(core+"secrets", secret("s")).Is(201)
	admin.Do("PATCH", core+"secrets/s", `{"stringData":{"other":"`+hush+`"},"type":"changed"}`).Is(422)
	admin.Get(core + "secrets").Is(200)
	token := admin.token("default", "")
	admin.Post("/apis/authentication.k8s.io/v1/tokenreviews", "{spec: {token: "+token+"}}").Is(201)
	admin.bearing(hush).Get("/apis").Is(401)
	admin.Do("GET", core+"pods", "", "Impersonate-User", "guest").Is(403)
	var text string
	admin.eventually("all are recorded", func() bool {
		text = string(must(os.ReadFile(filepath.Join(dir, "audit.log"))))
		return strings.Count(text, "\n") >= 8
	})
	for _, part := range []string{`"auditID":"` + id, `"requestObject":{"data":{"k":"visible"}`, `"responseObject":{"apiVersion":"v1","data":{"k":"visible"}`,
		`"code":401`, `"impersonatedUser":{"username":"guest"`, `"authorization.k8s.io/decision":"forbid"`} {
		if !strings.Contains(text, part) {
			t.Errorf("%s is not in the log:\n%s", part, text)
		}
	}
	if strings.Contains(text, "readyz") || strings.Contains(text, "managedFields") {
		t.Errorf("the log holds too much:\n%s", text)
	}
	for _, value := range []string{hush, token} {
		if found := must(rig.FilesHolding(dir, value)); len(found) > 0 {
			t.Errorf("%v hold a secret", found)
		}
	}
}
