// Package scenarios runs the text scenarios in testdata against any cluster, through client-go
// alone. The same files run on proa and on upstream. README.md describes their language.
package scenarios

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

//go:embed testdata/*.txt
var files embed.FS

// Scenario is one parsed file.
type Scenario struct {
	Name string
	// ProaOnly marks a deliberate difference from upstream, or a wait too long for real time.
	ProaOnly bool
	// Alone marks a scenario that must not share a cluster with others at the same time.
	Alone bool
	// Without names the parts of proa to switch off.
	Without []string

	steps []step
}

// step is a line, with the YAML that follows it in braces or indented below.
type step struct {
	line  int
	words []string
	body  string
}

// All returns every scenario, by name.
func All() ([]*Scenario, error) {
	names, err := fs.Glob(files, "testdata/*.txt")
	if err != nil {
		return nil, err
	}
	all := make([]*Scenario, len(names))
	for i, name := range names {
		text, err := files.ReadFile(name)
		if err != nil {
			return nil, err
		}
		if all[i], err = parse(strings.TrimSuffix(path.Base(name), ".txt"), string(text)); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func parse(name, text string) (*Scenario, error) {
	s := &Scenario{Name: name}
	for i, line := range strings.Split(text, "\n") {
		head, inline, hasInline := strings.Cut(line, " {")
		words := strings.Fields(head)
		switch {
		case strings.TrimSpace(line) == "" || strings.HasPrefix(line, "#"):
		case strings.HasPrefix(line, "  ") && len(s.steps) > 0:
			s.steps[len(s.steps)-1].body += line[2:] + "\n"
		case line == "only proa":
			s.ProaOnly = true
		case line == "alone":
			s.Alone = true
		case len(words) > 1 && words[0] == "without":
			s.Without = append(s.Without, words[1:]...)
		case len(words) == 0 || verbs[words[0]] == nil:
			return nil, fmt.Errorf("%s.txt:%d: %q is no step", name, i+1, line)
		case hasInline:
			s.steps = append(s.steps, step{i + 1, words, "{" + inline + "\n"})
		default:
			s.steps = append(s.steps, step{i + 1, words, ""})
		}
	}
	return s, nil
}
