package servers

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/store/etcd"
	"github.com/proa-run/proa/test/etcdtest"
)

func TestServersScaleOutInFrontOfAnExternalEtcd(t *testing.T) {
	t.Parallel()
	config := cluster.Config{Etcd: etcdtest.Start(t, ""), Simulate: 1}
	a := start(t, config)
	a.Post(core+"secrets", secret("s")).Is(201)
	b := start(t, a.joining(config))
	b.Get(members).Has("#.role", `["client","client"]`, "#.ready", "[true,true]")
	b.Post(cluster.RotationPath, "").Is(200)
	a.Get(core+"secrets/s").Has("data.k", "aHVzaA==")
	a.Post(core+"configmaps", `{metadata: {name: large}, data: {k: "`+strings.Repeat("<", 1<<19)+`"}}`).Is(413, "--max-request-bytes")
	if a.Dir().Has("etcd") || b.Dir().Has("etcd") {
		t.Error("a server has an etcd of its own")
	}
	holds(t, refusal(t, a.joining(cluster.Config{})), "give this server --etcd-endpoints")
	holds(t, refusal(t, config), "--join and --token")
	a.stop()
	b.deploys("d")

	t.Log("it never becomes an empty cluster")
	holds(t, refusal(t, cluster.Config{DataDir: a.config.DataDir}), "is in an external etcd")
	holds(t, refusal(t, cluster.Config{DataDir: a.config.DataDir, Etcd: etcdtest.Start(t, "")}), "the etcd is empty")

	t.Log("a snapshot of it restores into an embedded one")
	restored := restore(t, b.save())
	restored.Get(core+"secrets/s").Has("data.k", "aHVzaA==")
	holds(t, refusal(t, cluster.Config{DataDir: restored.config.DataDir, Etcd: config.Etcd}), "in its own etcd")

	b.Do("DELETE", members+"/"+a.name(), "").Is(200)
	holds(t, refusal(t, a.config), "has been removed")
}

func TestAnExternalEtcdThatCannotBeUsedIsNamed(t *testing.T) {
	t.Parallel()
	good, other := etcdtest.Start(t, ""), etcdtest.Start(t, "")
	var starts sync.WaitGroup
	for want, e := range map[string]etcd.Endpoints{
		"takes URLs such as":          {URLs: []string{"127.0.0.1:2379"}},
		"are not https":               {URLs: []string{"http://127.0.0.1:1"}, CAFile: good.CAFile},
		"go together":                 {URLs: good.URLs, KeyFile: good.KeyFile},
		"holds no PEM certificate":    {URLs: good.URLs, CAFile: good.KeyFile},
		"connection refused":          {URLs: []string{"http://127.0.0.1:1"}},
		"signed by unknown authority": {URLs: good.URLs, CAFile: other.CAFile},
	} {
		starts.Go(func() { holds(t, refusal(t, cluster.Config{Etcd: e}), want) })
	}
	starts.Wait()
	for _, path := range []string{good.CAFile, good.CertificateFile, good.KeyFile} {
		must(0, os.WriteFile(path, []byte("\uFEFF"+strings.ReplaceAll(string(must(os.ReadFile(path))), "\n", "\r\n")), 0o600))
	}
	start(t, cluster.Config{Etcd: good})
}
