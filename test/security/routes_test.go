package security

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/discovery"

	"github.com/proa-run/proa/internal/cluster"
)

// These are all that anyone may do, and all that a user without a role may do beside.
var (
	public   = regexp.MustCompile(`^GET /(healthz|livez|readyz|version/?)$`)
	loggedIn = regexp.MustCompile(`^GET /(api|apis|openapi)(/[^/]*){0,2}/?$|^POST /apis/auth\w+\.k8s\.io/v1/selfsubject(access|rules|)reviews(/x)?$`)
)

// The paths come from the router and from discovery, so a new route falls under this by itself.
func TestEveryRouteRefusesThoseWithoutARole(t *testing.T) {
	t.Parallel()
	admin := startWith(t, cluster.Config{Simulate: 1})
	paths := []string{"/nowhere", "/readyz/../metrics", "/apis/apps/v1/../../../api/v1/secrets"}
	for _, pattern := range admin.Patterns() {
		paths = append(paths, regexp.MustCompile(`^\w+ |\{\$\}`).ReplaceAllString(pattern, ""))
	}
	_, lists, err := discovery.NewDiscoveryClientForConfigOrDie(admin.REST).ServerGroupsAndResources()
	for _, list := range must(lists, err) {
		prefix := "/apis/" + list.GroupVersion
		if list.GroupVersion == "v1" {
			prefix = "/api/v1"
		}
		for _, r := range list.APIResources {
			resource, subresource, _ := strings.Cut(r.Name, "/")
			for _, scope := range []string{"/", "/namespaces/default/", "/watch/"} {
				if paths = append(paths, strings.TrimSuffix(prefix+scope+resource+"/x/"+subresource, "/")); subresource == "" {
					paths = append(paths, prefix+scope+resource)
				}
			}
		}
	}
	if len(paths) < 400 || !slices.Contains(paths, cluster.RotationPath) || !slices.Contains(paths, core+"pods/x/exec") {
		t.Fatalf("only these %d paths were found: %v", len(paths), paths)
	}
	nobody, plain := admin.bearing(""), admin.as("plain")
	upgrading := must(admin.UserConfig("plain"))
	upgrading.NextProtos = []string{"http/1.1"}
	upgrader := admin.with(upgrading)
	for _, path := range paths {
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"} {
			// The scope of a review's URL is checked only after its authorization.
			line := regexp.MustCompile(`v1/(namespaces/default|watch)/selfsubject`).ReplaceAllString(method+" "+path, "v1/selfsubject")
			if public.MatchString(line) {
				nobody.Do(method, path, "").Is(200)
				continue
			}
			nobody.Do(method, path, "{}").Is(403)
			if isCoreResource := strings.HasPrefix(path, "/api/v1/"); loggedIn.MatchString(line) && !isCoreResource {
				continue
			}
			if plain.Do(method, path, "{}").Is(403, `User "plain" cannot`); method == http.MethodGet {
				upgrader.Do(method, path, "", "Connection", "Upgrade", "Upgrade", "websocket").Is(403)
			}
		}
	}
}

// What a list costs is weighed before it is served, also where nothing is stored to weigh.
func TestResourcesThatStoreNothingCanBeAskedForAList(t *testing.T) {
	t.Parallel()
	admin := startWith(t, cluster.Config{})
	admin.Do("GET", "/api/v1/componentstatuses", "").Is(200, "etcd-0")
	admin.Do("GET", "/apis/authentication.k8s.io/v1/tokenreviews", "").Is(405)
	admin.Do("DELETE", "/api/v1/componentstatuses", "").Is(405)
}
