package kubeconfig_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/proa-run/proa/internal/codec/codectest"
	"github.com/proa-run/proa/internal/kubeconfig"
)

const theirs = `# Work, do not touch.
apiVersion: v1
kind: Config
current-context: work # the usual one
futureField: kept
clusters:
- name: work
  cluster: {server: "https://127.0.0.1:1", certificate-authority: ca.crt}
users:
- name: me
  user:
    token: secret
contexts:
- name: work
  context: {cluster: work, user: me}
`

func entry(server string) kubeconfig.Entry {
	config := clientcmdapi.NewConfig()
	config.Clusters["c"], config.AuthInfos["u"] = &clientcmdapi.Cluster{Server: server}, &clientcmdapi.AuthInfo{Token: "ours"}
	config.Contexts["x"], config.CurrentContext = &clientcmdapi.Context{Cluster: "c", AuthInfo: "u"}, "x"
	return kubeconfig.Entry{Name: "proa", DataDir: "/data", Config: config}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func file(t *testing.T, text []byte) string {
	path := filepath.Join(t.TempDir(), "config")
	must(0, os.WriteFile(path, text, 0o600))
	return path
}

func TestMergingKeepsAllElse(t *testing.T) {
	forms := codectest.AsSaved(theirs)
	forms["an empty document first"] = []byte("---\n# nothing\n---\n" + theirs)
	forms["JSON"] = must(yaml.YAMLToJSON([]byte(theirs)))
	for form, text := range forms {
		target := file(t, text)
		if got := must(kubeconfig.Load(target)).Clusters["work"]; got == nil || got.CertificateAuthority != filepath.Dir(target)+"/ca.crt" {
			t.Errorf("%s reads as %+v", form, got)
		}
		path := filepath.Join(t.TempDir(), "link")
		must(0, os.Symlink(target, path))
		must(0, entry("https://old").Save(path))
		if !bytes.Equal(must(os.ReadFile(target+kubeconfig.BackupSuffix)), text) {
			t.Errorf("%s: the backup differs", form)
		}
		must(0, entry("https://new").Save(path))
		merged, now := must(clientcmd.LoadFromFile(target)), string(must(os.ReadFile(target)))
		if merged.CurrentContext != "work" || merged.AuthInfos["me"].Token != "secret" || merged.Clusters["proa"].Server != "https://new" || strings.Contains(now, "https://old") {
			t.Errorf("%s became:\n%s", form, now)
		}
		if !strings.Contains(now, "futureField") || form != "JSON" && (!strings.Contains(now, "# Work, do not touch.") || !strings.Contains(now, "# the usual one")) {
			t.Errorf("%s lost something:\n%s", form, now)
		}
		must(0, kubeconfig.Entry{Name: "proa", DataDir: "/data"}.Save(path))
		if left := must(clientcmd.LoadFromFile(target)); len(left.Clusters) != 1 || len(left.AuthInfos) != 1 || left.Contexts["work"] == nil {
			t.Errorf("%s is left with %+v", form, left)
		}
	}
}

func TestMergingIntoNothing(t *testing.T) {
	for _, path := range []string{filepath.Join(t.TempDir(), "home/.kube/config"), file(t, nil), file(t, []byte("# soon\n")), file(t, []byte("clusters: null\nusers: []\n"))} {
		must(0, entry("https://new").Save(path))
		if got := must(clientcmd.BuildConfigFromFlags("", path)); got.Host != "https://new" || must(os.Stat(path)).Mode().Perm() != 0o600 {
			t.Errorf("%s leads to %s", path, got.Host)
		}
	}
}

func TestWhatIsNotOursIsLeftAlone(t *testing.T) {
	elsewhere := entry("https://other")
	elsewhere.DataDir = "/other"
	second, locked := file(t, []byte(theirs)), file(t, []byte(theirs))
	must(0, elsewhere.Save(second))
	must(0, os.WriteFile(locked+".lock", nil, 0o600))
	for path, words := range map[string]string{
		file(t, []byte(strings.ReplaceAll(theirs, "name: me", "name: proa"))): "choose another with --name",
		second:                                 "not from /data",
		file(t, []byte(theirs+"a: b: c\n")):    "line 16",
		file(t, []byte(theirs+"---\n"+theirs)): "several documents",
		locked:                                 "another program is changing",
	} {
		before := must(os.ReadFile(path))
		if err := entry("https://new").Save(path); !strings.Contains(fmt.Sprint(err), words) || !bytes.Equal(before, must(os.ReadFile(path))) {
			t.Errorf("got %v, want %q and no change", err, words)
		}
	}
}
