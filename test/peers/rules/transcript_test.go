package rules

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/internal/cluster/clustertest"
)

func TestProaAnswersAsRecorded(t *testing.T) {
	c := clustertest.Start(t, cluster.Config{Disable: []string{"controllers", "scheduler", "nodes"}})
	replay(t, c.RESTConfig(), false)
}

// replay sends the requests of every transcript, and compares the answers or records them.
func replay(t *testing.T, config *rest.Config, record bool) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("found no transcripts")
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".txt")
		t.Run(name, func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			got := newSession(t, config, name).transcript(string(want))
			if record {
				if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(got, "\n")); diff != "" {
				t.Errorf("%s (-recorded +answered):\n%s", file, diff)
			}
		})
	}
}

// transcript returns script with this server's answers in place of those that it has.
func (s *session) transcript(script string) string {
	var out strings.Builder
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "\t") {
			continue
		}
		out.WriteString(line)
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			for _, answer := range s.run(line) {
				out.WriteString("\t" + answer + "\n")
			}
		}
	}
	return out.String()
}
