package crd

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/proa-run/proa/internal/cli"
	"github.com/proa-run/proa/internal/codec"
	"github.com/proa-run/proa/test/ask"
	"github.com/proa-run/proa/test/upstream/daemon"
)

// With this variable, the test's program is proa.
const playProa = "CRD_TEST_PLAYS_PROA"

func init() {
	if os.Getenv(playProa) != "" {
		os.Exit(cli.Main(os.Args[1:]))
	}
}

func (s server) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), must(os.Executable()), strings.Fields(line)...)
	cmd.Env = append(os.Environ(), playProa+"=1", "KUBECONFIG="+s.kubeconfig)
	return cmd
}

// run checks a command's exit code, and that its output holds some words.
func (s server) run(line string, code int, words ...string) string {
	s.Helper()
	cmd := s.command(line)
	out, err := cmd.CombinedOutput()
	if s.Logf("$ proa %s\n%s", line, out[max(0, len(out)-1500):]); cmd.ProcessState.ExitCode() != code {
		s.Fatalf("it ended with %v, not with %d", err, code)
	}
	for _, word := range words {
		if !strings.Contains(string(out), word) {
			s.Errorf("%q is missing", word)
		}
	}
	return string(out)
}

func (s server) file(text string) string {
	path := filepath.Join(s.TempDir(), "file")
	must(0, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func dropPort(o, _ object) {
	spec, _ := o["spec"].(object)
	endpoint, _ := spec["endpoint"].(object)
	delete(endpoint, "port")
}

func TestCheckFindsEachKindOfFault(t *testing.T) {
	everywhere(t, func(s server) {
		h := s.hooked()
		s.fill(7)
		const check = "crd check widgets.example.com --generate 40"
		s.run(check, 0, "v1 → v2 → v1: 40 generated and 7 stored objects, ok", "The webhook takes")
		h.spoil(each(dropPort))
		s.run(check, 1, "round trip: spec.port: it is lost", "default/w0, ", "and 2 more", "  spec:\n    port: ")
		var n atomic.Int64
		for words, change := range map[string]func(o, metadata object){
			"schema compliance: spec.replicas": func(o, _ object) { o["spec"] = object{"replicas": -1} },
			"metadata.labels[":                 func(_, metadata object) { delete(metadata, "labels") },
			"other than labels":                func(_, metadata object) { metadata["generateName"] = "x" },
			"same answer twice: status.ready":  func(o, _ object) { o["status"] = object{"ready": n.Add(1)} },
		} {
			h.spoil(each(change))
			s.run(check, 1, words)
		}
		h.mend()
		h.intercept(func(http.ResponseWriter, object) bool { time.Sleep(101 * time.Millisecond); return false })
		s.run("crd check --generate 2 "+s.file(withWebhook(h.address(), "v1")), 0, "takes over 100ms")
	})
}

func TestCheckReadsFiles(t *testing.T) {
	t.Parallel()
	s := server{Client: ask.Client{T: t}, kubeconfig: "/absent"}
	s.run("crd check testdata/widgets.yaml", 0, "v2 → v1 → v2: 200 generated")
	both := s.file("\ufeff# Two.\r\n---\r\n" + strings.ReplaceAll(manifest("gadgets")+"---\n---\n"+manifest("widgets", "proa.run/conversion", "unused"), "\n", "\r\n"))
	s.run("crd check -f "+both, 1, "name one: gadgets.example.com, widgets.example.com")
	s.run("crd check gadgets.example.com -f "+both, 1, "v1 → v1beta1 → v1: 200 generated and 0 stored objects, ok", "v1alpha1, round trip: spec.tags: it is lost")
	s.run("crd check widgets.example.com -o json -f "+both, 1, `"field": "spec.count"`)
	s.run("crd check -f "+s.file("kind: ["), 1, "file")
}

func (s server) storedVersions() string {
	return s.Get(widgetsCRD).Field("status.storedVersions|@ugly")
}

func TestMigrateRefusesALossAndRepairsOwners(t *testing.T) {
	everywhere(t, func(s server) {
		h := s.hooked()
		s.apply(v1+"/a", "ann", widget("v1", "a", "count: 1, port: 80")).Is(201)
		const migrate = "crd migrate widgets.example.com --generate 20 "
		s.run(migrate+"--to v9", 1, `no version "v9"`)
		s.run(migrate+"--rollback", 1, "on record")
		before := s.Get(widgetsCRD).Text + s.Get(v1+"/a").Text
		s.run(migrate+"--to v2 --dry-run", 0, "1 objects would be rewritten")
		h.spoil(each(dropPort))
		s.run(migrate+"--to v2 --dry-run", 1, "default/a", "spec.port")
		s.run(migrate+"--to v2", 1, "--allow-loss")
		if s.Get(widgetsCRD).Text+s.Get(v1+"/a").Text != before {
			s.Error("something has changed")
		}
		h.mend()
		s.Do("PATCH", v1+"/a", `{"metadata":{"labels":{"fresh":"yes"}}}`).Is(200)
		s.run(migrate+"--to v2", 0, "1 objects were rewritten")
		s.patchJSON(widgetsCRD, `[{"op":"remove","path":"/spec/versions/0"},{"op":"remove","path":"/spec/conversion"}]`).Is(200).Has("status.storedVersions", `["v2"]`)
		h.Close()
		s.Get(v2+"/a").Has("spec.endpoint.port", "80", "metadata.managedFields.#.apiVersion", `["example.com/v2","example.com/v2"]`)
		s.apply(v2+"/a", "bob", widget("v2", "a", "replicas: 2")).Is(409, "ann", "spec.replicas")
	})
}

func TestTheJobHasTheRightsThatItNeeds(t *testing.T) {
	everywhere(t, func(s server) {
		s.hooked()
		s.fill(3)
		s.asJob("crd migrate widgets.example.com --to v2 --job", "3 objects were rewritten")
	})
}

// asJob applies what a command prints, and runs the Job's command with the Job's account.
func (s server) asJob(line, words string) {
	var job gjson.Result
	for _, document := range must(codec.Documents(strings.NewReader(s.run(line, 0)))) {
		job = gjson.ParseBytes(document)
		path := strings.Replace("/apis/"+job.Get("apiVersion").Str, "/apis/v1", "/api/v1", 1)
		if namespace := job.Get("metadata.namespace").Str; namespace != "" {
			path += "/namespaces/" + namespace
		}
		s.Post(path+"/"+strings.ToLower(job.Get("kind").Str)+"s?fieldValidation=Strict", string(document)).Is(201)
	}
	pod, config := job.Get("spec.template.spec"), must(clientcmd.LoadFromFile(s.kubeconfig))
	token := s.Post("/api/v1/namespaces/default/serviceaccounts/"+pod.Get("serviceAccountName").Str+"/token", "{}").Is(201).Field("status.token")
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = &api.AuthInfo{Token: token}
	s.kubeconfig = s.file(string(must(clientcmd.Write(*config))))
	s.run("kubectl delete widgets.example.com w0", 1, "forbidden")
	s.run(strings.NewReplacer(`["`, "", `"]`, "", `","`, " ").Replace(pod.Get("containers.0.args").Raw), 0, words)
}

// migrated is how many objects the test below moves.
var migrated = 2500

func TestMigrateSurvivesWritersAndAKillAndRollsBack(t *testing.T) {
	everywhere(t, func(s server) {
		h := s.hooked()
		s.fill(migrated)
		// Each writer counts its acknowledged increments, of its own share of the objects.
		const writers = 4
		counts, stop := make([]int64, migrated), atomic.Bool{}
		var group sync.WaitGroup
		defer func() { stop.Store(true); group.Wait() }()
		for w := range writers {
			group.Go(func() {
				for random := rand.New(rand.NewPCG(1, uint64(w))); !stop.Load(); time.Sleep(20 * time.Millisecond) {
					i, path, field := random.IntN(migrated/writers)*writers+w, []string{v1, v2}[w%2], []string{"count", "replicas"}[w%2]
					if a := s.Do("PATCH", fmt.Sprint(path, "/w", i), fmt.Sprintf(`{"spec":{%q:%d}}`, field, counts[i]+1)); a.Code == 200 {
						counts[i]++
					} else if a.Code != 429 {
						s.Errorf("a writer got %s", a.Text)
					}
				}
			})
		}
		const migrate = "crd migrate widgets.example.com "
		cmd := s.command(migrate + "--to v2")
		progress := bufio.NewScanner(must(cmd.StderrPipe()))
		must(0, cmd.Start())
		for done := 0; done < migrated/2 && progress.Scan(); {
			_, _ = fmt.Sscan(progress.Text(), &done)
		}
		if _, _ = cmd.Process.Kill(), cmd.Wait(); s.storedVersions() != `["v1","v2"]` {
			s.Fatalf("after %q, storedVersions is %s", progress.Text(), s.storedVersions())
		}
		began := time.Now()
		_, result, _ := strings.Cut(s.run(migrate+"--to v2 -o json", 0), "{")
		// What a writer has touched in v1 since then has an owner to repair again.
		if skipped := gjson.Get("{"+result, "current").Int(); skipped < int64(migrated/4) || s.storedVersions() != `["v2"]` {
			s.Errorf("the second run skipped %d objects, and left %s", skipped, s.storedVersions())
		}
		s.run(migrate+"--rollback", 0)
		s.Logf("resuming and rolling back %d objects took %s", migrated, time.Since(began))
		stop.Store(true)
		group.Wait()

		// With no webhook, only what is really stored in v1 reads as it should.
		s.patchJSON(widgetsCRD, `[{"op":"remove","path":"/spec/versions/1"},{"op":"remove","path":"/spec/conversion"}]`).Is(200).Has("status.storedVersions", `["v1"]`)
		s.eventually("v2 is gone", func() bool { return s.Get(v2+"?limit=1").Code == 404 })
		h.Close()
		written := int64(0)
		for _, o := range gjson.Get(s.Get(v1).Is(200).Has("items.#", fmt.Sprint(migrated)).Text, "items").Array() {
			i := o.Get("spec.port").Int()
			if written += counts[i]; o.Get("metadata.name").Str != fmt.Sprint("w", i) || o.Get("spec|@ugly").Raw != fmt.Sprintf(`{"count":%d,"legacy":"old","port":%d}`, counts[i], i) {
				s.Fatalf("after %d writes: %s", counts[i], o)
			}
		}
		if s.Logf("%d concurrent writes", written); written == 0 {
			s.Error("nobody wrote")
		}
	})
}

// serveBy runs a webhook's program, and returns its clientConfig.
func (s server) serveBy(cmd *exec.Cmd) string {
	h, address := s.newHook(), must(daemon.FreeAddresses(1))[0]
	pair := h.TLS.Certificates[0]
	cmd.Args = append(cmd.Args, "--listen", address, "--tls-cert-file", s.file(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))),
		"--tls-private-key-file", s.file(string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))}))))
	must(0, cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() })
	s.eventually("the webhook listens", func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	})
	return fmt.Sprintf("url: 'https://%s', caBundle: %s", address, h.authority)
}

func TestServeOffersTheRulesAsAWebhook(t *testing.T) {
	everywhere(t, func(s server) {
		s.define(withWebhook(s.serveBy(s.command("crd serve testdata/widgets.yaml")), "v1beta1"))
		s.Post(v2, widget("v2", "a", "replicas: 2, timeout: 2m")).Is(201).Has("spec", `{"replicas":2,"timeout":"2m"}`)
		s.Get(v1+"/a").Has("spec", `{"count":2,"seconds":120}`)
	})
}

func TestAScaffoldPassesItsTestAndTheCheck(t *testing.T) {
	s := startProa(t)
	dir := filepath.Join(t.TempDir(), "hook")
	s.run("crd scaffold testdata/widgets.yaml --dir "+dir, 0, "versions.go")
	s.run("crd scaffold testdata/widgets.yaml --dir "+dir, 1, "not empty")
	versions := filepath.Join(dir, "versions.go")
	must(0, os.WriteFile(versions, []byte(strings.NewReplacer(
		"toHub: func(o object) error {", `toHub: func(o object) error { move(o, "spec.replicas", "spec.count")`,
		"fromHub: func(o object) error {", `fromHub: func(o object) error { move(o, "spec.count", "spec.replicas")`,
	).Replace(string(must(os.ReadFile(versions))))), 0o600))
	for _, args := range [][]string{{"test"}, {"build", "-buildvcs=false", "-o", "hook"}} {
		cmd := exec.Command("go", args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", args[0], err, out)
		}
	}
	s.define(withWebhook(s.serveBy(exec.CommandContext(t.Context(), filepath.Join(dir, "hook"))), "v1"))
	s.fill(1)
	s.Get(v2+"/w0").Has("spec", `{"replicas":0}`)
	s.run("crd check widgets.example.com", 0)
}
