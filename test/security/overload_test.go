package security

import (
	"net/http"
	"sync"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/proa-run/proa/internal/cluster"
	"github.com/proa-run/proa/test/ask"
)

// A webhook that does not answer holds the flood's requests in flight for as long as the test likes.
func TestAFloodGets429AndOthersAreServed(t *testing.T) {
	h := hooks{user: start(t, cluster.Security{Seats: 8}), ServeMux: http.NewServeMux()}
	server, authority := ask.Serve(t, h.ServeMux)
	h.url, h.authority = server.URL, authority
	held := make(chan struct{})
	h.add("validating", "slow", "secrets", "timeoutSeconds: 30", answering(func(admission.Request) admission.Response {
		<-held
		return admission.Allowed("")
	}))
	for _, name := range []string{"flooder", "other"} {
		h.grant(name, "{verbs: ['*'], apiGroups: ['*'], resources: ['*']}")
	}
	flooder, other, refused := h.as("flooder"), h.as("other"), make(chan ask.Answer, 600)
	flooder.Get("/readyz").Is(200)
	var flood sync.WaitGroup
	defer flood.Wait()
	defer close(held)
	for range cap(refused) {
		flood.Go(func() { refused <- flooder.Post(core+"secrets?dryRun=All", named("s")) })
	}
	if first := (<-refused).Is(429, "TooManyRequests"); first.Header.Get("Retry-After") != "1" {
		t.Errorf("the headers are %v", first.Header)
	}
	for range 20 {
		other.Get(core + "configmaps").Is(200)
	}
	flooder.Get("/readyz").Is(200)
	flooder.Post("/apis/coordination.k8s.io/v1/namespaces/default/leases", named("leader")).Is(201)
}
