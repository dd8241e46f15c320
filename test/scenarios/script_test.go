package scenarios

import (
	"strings"
	"testing"
)

// A test that passed whatever the object held would make every scenario worthless.
func TestTests(t *testing.T) {
	pod := map[string]any{
		"metadata": map[string]any{"name": "web-0", "labels": map[string]any{"a.b/c": "x"}},
		"spec":     map[string]any{"priority": int64(3), "containers": []any{map[string]any{"name": "main", "image": "v1"}}},
		"status":   map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "True", "reason": "Fine"}}},
	}
	for want, words := range map[bool]string{
		true:  "ready live image=v1 name~^web- spec.priority=3 spec.absent=0 node= metadata.labels[a.b/c]=x spec.containers[main].image!=v2 spec.containers.#=1 Ready.reason=Fine",
		false: "unready terminating image=v2 name~^db- spec.priority=0 spec.absent=1 node!= metadata.labels[a.b/c]= spec.containers[other].image=v1 spec.containers.#=2 Other=True",
	} {
		for word := range strings.FieldsSeq(words) {
			test, err := parseTest(word)
			if err != nil || test.passes(lookUp(pod, test.path)) != want {
				t.Errorf("%s: want %t; error %v", word, want, err)
			}
		}
	}
}

func TestAnUnknownStepNamesItsLine(t *testing.T) {
	if _, err := parse("typo", "# fine\nexpct pod/a\n"); err == nil || !strings.HasPrefix(err.Error(), "typo.txt:2:") {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("only proa\ncreate\n  kind: Pod\nfail 2 pods a.b[c.d].#=1 Ready~T with code=3\npatch pod/a {b: c}")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parse("fuzz", text)
		if err != nil {
			return
		}
		for _, step := range s.steps {
			if verbs[step.words[0]] == nil {
				t.Errorf("line %d has no verb: %q", step.line, step.words)
			}
			if selected, err := parseSelection(step.words[1:]); err == nil && selected.count < 0 {
				t.Errorf("line %d counts %d", step.line, selected.count)
			}
		}
	})
}
