// Package diagnose finds out why an object is unwell, on any cluster. It follows owners and
// references down to what is at fault, and says what to do about that.
//
// Each kind has a function from the object to a verdict, which asks for the verdicts of what the
// object depends on. To teach it a kind, write one more and list it in [exam.judge].
package diagnose

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/proa-run/proa/internal/client"
	"github.com/proa-run/proa/internal/explain"
	"github.com/proa-run/proa/internal/screen"
)

// Answer is what was found about one object, or about all.
type Answer struct {
	Object *Ref `json:"object,omitempty"`
	// State completes a sentence that begins with the object.
	State  string   `json:"state"`
	Well   bool     `json:"well"`
	Causes []*Cause `json:"causes"`
	// Unread names what could not be read, and so may hide a cause.
	Unread []string `json:"unread,omitempty"`
	// Why is the scheduler's view of a pod, or of the workload's pod that most needs it.
	*explain.Why
}

// Cause is one thing that is at fault.
type Cause struct {
	// Reason is a fixed word for scripts, such as Crash or Quota.
	Reason string `json:"reason"`
	At     Ref    `json:"at"`
	// Says completes a sentence that begins with At.
	Says string `json:"says"`
	// Evidence is the cluster's own words, and Log a container's last lines.
	Evidence []string `json:"evidence,omitempty"`
	Log      []string `json:"log,omitempty"`
	Next     []string `json:"next"`
	// Affects holds every other object that suffers from it, from the top down.
	Affects []Ref `json:"affects,omitempty"`
	// Benign marks what passes by itself, or may be meant.
	Benign bool `json:"benign,omitempty"`

	// key is the same for the same fault in each replica.
	key string
	// deepen adds what is dear to find out. It is called only for the causes that are shown.
	deepen func(*Cause)
}

// Ref names an object.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// RefOf returns the name of an object.
func RefOf(obj client.Object) Ref {
	kind := obj.GetObjectKind().GroupVersionKind()
	return Ref{kind.Group, kind.Kind, obj.GetNamespace(), obj.GetName()}
}

func (r Ref) String() string { return r.Kind + " " + path.Join(r.Namespace, r.Name) }

// args names the object on kubectl's command line, and on ours.
func (r Ref) args() string {
	kind := strings.ToLower(r.Kind)
	if strings.Contains(r.Group, ".") && !strings.HasSuffix(r.Group, ".k8s.io") {
		kind += "." + r.Group
	}
	if r.Namespace == "" {
		return screen.ShellWord(kind + "/" + r.Name)
	}
	return screen.ShellWord(kind+"/"+r.Name) + " -n " + r.Namespace
}

// verdict is how one object is. It is well if it has no causes.
type verdict struct {
	state  string
	causes []*Cause
}

func fault(reason string, at Ref, format string, args ...any) *Cause {
	says := fmt.Sprintf(format, args...)
	return &Cause{Reason: reason, At: at, Says: says, key: reason + at.String() + says}
}

func (c *Cause) then(format string, args ...any) *Cause {
	c.Next = append(c.Next, fmt.Sprintf(format, args...))
	return c
}

// quoting adds evidence, but for what is empty.
func (c *Cause) quoting(lines ...string) *Cause {
	const longest = 600
	for _, line := range lines {
		if line = strings.TrimSpace(line); line != "" && !slices.Contains(c.Evidence, line) {
			c.Evidence = append(c.Evidence, screen.Cut(line, longest))
		}
	}
	return c
}

func (c *Cause) benign(is bool) *Cause {
	c.Benign = is
	return c
}

// alone makes a list of a cause that may be nil.
func alone(c *Cause) []*Cause {
	if c == nil {
		return nil
	}
	return []*Cause{c}
}

func serious(causes []*Cause) bool {
	return slices.ContainsFunc(causes, func(c *Cause) bool { return !c.Benign })
}
