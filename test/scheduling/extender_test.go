package scheduling

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	protocol "k8s.io/kube-scheduler/extender/v1"

	"github.com/proa-run/proa/internal/client"
)

// extenderVariable makes this program an extender, on the address that it holds.
const extenderVariable = "PROA_TEST_EXTENDER"

func verb[A any](routes *http.ServeMux, name string, answer func(A) any) {
	routes.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
		var args A
		must(0, json.NewDecoder(r.Body).Decode(&args))
		_ = json.NewEncoder(w).Encode(answer(args))
	})
}

// picky refuses the node "a", and prefers "c".
func picky() *http.ServeMux {
	routes := http.NewServeMux()
	verb(routes, "filter", func(args protocol.ExtenderArgs) any {
		args.Nodes.Items = slices.DeleteFunc(args.Nodes.Items, func(n corev1.Node) bool { return n.Name == "a" })
		return protocol.ExtenderFilterResult{Nodes: args.Nodes, FailedNodes: protocol.FailedNodesMap{"a": "no licence here"}}
	})
	verb(routes, "prioritize", func(protocol.ExtenderArgs) any { return protocol.HostPriorityList{{Host: "c", Score: 10}} })
	return routes
}

func serveExtender() {
	listener := must(net.Listen("tcp", os.Getenv(extenderVariable)))
	fmt.Println(listener.Addr())
	go func() { _ = http.Serve(listener, picky()) }()
	// It ends with the test that started it.
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

func startExtender(t *testing.T, address string) (listening string, kill func()) {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), extenderVariable+"="+address)
	must(cmd.StdinPipe())
	out := must(cmd.StdoutPipe())
	must(0, cmd.Start())
	kill = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	t.Cleanup(kill)
	return strings.TrimSpace(must(bufio.NewReader(out).ReadString('\n'))), kill
}

func TestAnExtenderProcessIsKilledInMidRunAndReturns(t *testing.T) {
	address, kill := startExtender(t, "127.0.0.1:0")
	s := start(t, fmt.Sprintf("extenders: [{urlPrefix: 'http://%s', filterVerb: filter, prioritizeVerb: prioritize, weight: 5}]", address), node("a", "64"), pod("first", "1"))
	s.waits("first", "1 no licence here")
	s.create(node("c", "8"))
	s.lands("first", "c")
	s.create(node("b", "64"))
	for i := range 40 {
		if s.create(pod(fmt.Sprint("p-", i), "100m")); i == 20 {
			s.lands("p-0", "c")
			kill()
		}
	}
	s.waits("p-39", "extender http://"+address+", verb filter: dial tcp")
	startExtender(t, address)
	s.eventually("all are bound", func() bool {
		s.clock.Advance(time.Second)
		return len(client.For[*corev1.Pod](s.client).List(client.OnNode(""))) == 0
	})
	s.lands("p-39", "c")
}

func TestABrokenExtenderFailsOnlyTheAttemptsThatNeedIt(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var args protocol.ExtenderArgs
		_ = json.NewDecoder(r.Body).Decode(&args)
		switch args.Pod.Name {
		case "slow":
			<-r.Context().Done()
		case "endless":
			_, _ = w.Write(make([]byte, 16<<20))
		case "redirect":
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		default:
			_, _ = io.WriteString(w, map[string]string{"garbage": "<html>", "inventive": `{"NodeNames":["mars"]}`, "sorry": `{"Error":"out of licences"}`}[args.Pod.Name])
		}
	}))
	t.Cleanup(server.Close)
	s := start(t, patient+fmt.Sprintf(`extenders:
- {urlPrefix: '%s', filterVerb: filter, nodeCacheCapable: true, httpTimeout: 2s, managedResources: [{name: example.com/seat, ignoredByScheduler: true}]}
- {urlPrefix: 'http://127.0.0.1:1', filterVerb: filter, ignorable: true}`, server.URL), node("a", "4"))
	for name, words := range map[string]string{
		"slow": "no answer within 2s", "endless": "is longer than", "redirect": "answered 302", "garbage": "not the protocol's JSON",
		"inventive": `"mars", which it was not asked about`, "sorry": "out of licences",
	} {
		s.create(pod(name, "1", func(p *corev1.Pod) {
			p.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"example.com/seat": resource.MustParse("1")}
		}))
		s.waits(name, words)
	}
	s.create(pod("plain", "4"))
	s.tells("plain", "Scheduled", "to a (went on without extender http://127.0.0.1:1")
}

func TestAnExtenderChoosesVictimsAndBindsOverTLS(t *testing.T) {
	routes, binds := http.NewServeMux(), make(chan protocol.ExtenderBindingArgs, 1)
	staged := make(chan *stage, 1)
	verb(routes, "preempt", func(args protocol.ExtenderPreemptionArgs) any {
		return protocol.ExtenderPreemptionResult{NodeNameToMetaVictims: map[string]*protocol.MetaVictims{"b": args.NodeNameToMetaVictims["b"]}}
	})
	verb(routes, "bind", func(args protocol.ExtenderBindingArgs) any {
		binds <- args
		must(0, client.For[*corev1.Pod]((<-staged).client).Post(t.Context(), "binding", &corev1.Binding{ObjectMeta: meta(args.PodName), Target: corev1.ObjectReference{Name: args.Node}}))
		return protocol.ExtenderBindingResult{}
	})
	server := httptest.NewTLSServer(routes)
	t.Cleanup(server.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	s := start(t, fmt.Sprintf("extenders: [{urlPrefix: '%s', preemptVerb: preempt, bindVerb: bind, nodeCacheCapable: true, enableHTTPS: true, tlsConfig: {caData: %s}}]", server.URL, authority),
		class("low", 1), class("high", 9), node("a", "1"), node("b", "1"), pod("least", "1", on("a")), pod("chosen", "1", on("b"), of("low")), pod("urgent", "1", of("high")))
	staged <- s
	s.tells("chosen", "Preempted", "")
	s.remove("chosen")
	s.tells("urgent", "Scheduled", "to b")
	if args := <-binds; args.PodUID != s.pod("urgent").UID {
		t.Errorf("the extender was given %v", args)
	}
}
