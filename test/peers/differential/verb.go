package differential

import (
	"regexp"
	"strings"
)

// The verbs that are no subresource. Only create and update take changes.
const (
	verbCreate = "create"
	verbUpdate = "update"
	verbDelete = "delete"
	verbTable  = "table"
)

// subresource is a further way to update an object.
type subresource struct {
	name string
	// seed is the ID of the one seed that it is tried on. If empty, it is tried on every seed with a
	// field in covers.
	seed string
	// covers matches the JSON pointers of the fields that are changed through it.
	covers *regexp.Regexp
	// carries is a field of the seed that reaches the server in no other way.
	carries []string
}

var subresources = []subresource{
	{name: "status", covers: regexp.MustCompile(`^/status\b`), carries: []string{"status"}},
	{name: "scale", covers: regexp.MustCompile(`^/spec/replicas$`)},
	{name: "resize", seed: "Pod-running", covers: regexp.MustCompile(`^/spec/(containers/0/(resources|resizePolicy|image)|initContainers/\d+/resources)\b`)},
	{name: "ephemeralcontainers", seed: "Pod-running", covers: regexp.MustCompile(`^/spec/ephemeralContainers/`), carries: []string{"spec", "ephemeralContainers"}},
	{name: "finalize", seed: "Namespace-team", covers: regexp.MustCompile(`^/spec\b`)},
	{name: "approval", seed: "CertificateSigningRequest-client", covers: regexp.MustCompile(`^/status\b`)},
}

// verbsFor returns the verbs by which a change at a JSON pointer is sent.
func verbsFor(s *Seed, pointer string) []string {
	var verbs []string
	if s.isReview() {
		if strings.HasPrefix(pointer, "/status") {
			return nil
		}
		return []string{verbCreate}
	}
	direct := true
	for _, sub := range subresources {
		if (sub.seed == "" || sub.seed == s.ID()) && sub.covers.MatchString(pointer) {
			verbs = append(verbs, sub.name)
			direct = direct && sub.carries == nil
		}
	}
	if direct {
		verbs = append(verbs, verbCreate, verbUpdate)
	}
	return verbs
}
