package probe

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"
)

func targetAt(l net.Listener) Target {
	port := corev1.ContainerPort{Name: "web", ContainerPort: int32(l.Addr().(*net.TCPAddr).Port)}
	return Target{PodIP: "127.0.0.1", Container: &corev1.Container{Ports: []corev1.ContainerPort{port}}}
}

func serve(t *testing.T, handler http.HandlerFunc) Target {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return targetAt(server.Listener)
}

func httpProbe(path string, headers ...corev1.HTTPHeader) *corev1.Probe {
	return &corev1.Probe{TimeoutSeconds: 30, PeriodSeconds: 10, ProbeHandler: corev1.ProbeHandler{
		HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("web"), HTTPHeaders: headers},
	}}
}

func TestHTTP(t *testing.T) {
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/to-broken":
			http.Redirect(w, r, "/broken", http.StatusFound)
		case "/away": // would fail, were it followed
			http.Redirect(w, r, "http://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1)+"/broken", http.StatusFound)
		case "/strict":
			if r.Host != "shop.test" || r.URL.RawQuery != "deep=1" || !strings.HasPrefix(r.UserAgent(), "kube-probe/") {
				w.WriteHeader(http.StatusBadRequest)
			}
		case "/broken":
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	for path, healthy := range map[string]bool{"": true, "/broken": false, "/to-broken": false, "/away": true, "/strict": false} {
		if err := target.check(t.Context(), httpProbe(path)); (err == nil) != healthy {
			t.Errorf("%q: %v", path, err)
		}
	}
	if err := target.check(t.Context(), httpProbe("strict?deep=1", corev1.HTTPHeader{Name: "host", Value: "shop.test"})); err != nil {
		t.Error(err)
	}
}

func TestTCPAndGRPC(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, states := grpc.NewServer(), health.NewServer()
	states.SetServingStatus("sick", healthpb.HealthCheckResponse_NOT_SERVING)
	healthpb.RegisterHealthServer(server, states)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	target := targetAt(listener)
	port := target.Container.Ports[0].ContainerPort
	for handler, want := range map[corev1.ProbeHandler]string{
		{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}}:  "<nil>",
		{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromString("db")}}: `the container has no port named "db"`,
		{GRPC: &corev1.GRPCAction{Port: port}}:                              "<nil>",
		{GRPC: &corev1.GRPCAction{Port: port, Service: ptr.To("sick")}}:     "gRPC health is NOT_SERVING",
	} {
		if got := fmt.Sprint(target.check(t.Context(), &corev1.Probe{ProbeHandler: handler, TimeoutSeconds: 30})); got != want {
			t.Errorf("%s: got %s, want %s", &handler, got, want)
		}
	}
}

// hastyClock lets every wait pass at once.
type hastyClock struct{ *clocktesting.FakeClock }

func (c hastyClock) NewTimer(d time.Duration) clock.Timer {
	defer c.Step(d)
	return c.FakeClock.NewTimer(d)
}

// verdicts runs one probe against answers, in which "+" is a success, and returns the verdict
// that held as each answer was asked for, and how much time had passed by the last.
func verdicts(t *testing.T, answers string, known Verdict, install func(*corev1.Container, *corev1.Probe)) (seen []Verdict, last time.Duration) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	began := time.Now()
	m := &Monitor{StartedAt: began, Clock: hastyClock{clocktesting.NewFakeClock(began)}, Changed: func() {}, Failed: func(string) {}}
	var mu sync.Mutex
	m.Target = serve(t, func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if len(seen) == len(answers) {
			cancel()
			return
		}
		if answers[len(seen)] != '+' {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		seen, last = append(seen, m.Verdict()), m.Clock.Since(began)
	})
	p := httpProbe("/")
	p.FailureThreshold = 2
	install(m.Target.Container, p)
	var group sync.WaitGroup
	m.Start(ctx, group.Go, known)
	group.Wait()
	mu.Lock()
	defer mu.Unlock()
	return append(seen[1:], m.Verdict()), last
}

func marks(seen []Verdict, holds func(Verdict) bool) string {
	var text strings.Builder
	for _, v := range seen {
		text.WriteString(map[bool]string{true: "+", false: "-"}[holds(v)])
	}
	return text.String()
}

func TestReadiness(t *testing.T) {
	for _, c := range []struct {
		answers, want string
		wasReady      bool
		successes     int32
		took          time.Duration
	}{
		{answers: "+-+--+", want: "++++-+", took: 50 * time.Second},
		{answers: "---+", want: "---+", took: (1 + 2 + 4) * firstRetry},
		{answers: "+-++", want: "---+", successes: 2, took: 30 * time.Second},
		{answers: "--", want: "+-", wasReady: true, took: 10 * time.Second},
	} {
		seen, took := verdicts(t, c.answers, Verdict{Ready: c.wasReady}, func(container *corev1.Container, p *corev1.Probe) {
			container.ReadinessProbe, p.SuccessThreshold = p, c.successes
		})
		if got := marks(seen, func(v Verdict) bool { return v.Ready }); got != c.want || took != c.took {
			t.Errorf("%+v: readiness was %s, over %s", c, got, took)
		}
	}
}

func TestLivenessWaitsForStartup(t *testing.T) {
	seen, _ := verdicts(t, "-+-+--+", Verdict{}, func(c *corev1.Container, p *corev1.Probe) { c.StartupProbe, c.LivenessProbe = p, p })
	if got := marks(seen, func(v Verdict) bool { return v.Started }); got != "-+++++" {
		t.Errorf("started was %s", got)
	}
	if got := marks(seen, func(v Verdict) bool { return v.Unhealthy == "failed its liveness probe" }); got != "-----+" {
		t.Errorf("unhealthy was %s", got)
	}
}

func TestStartupCanFail(t *testing.T) {
	seen, took := verdicts(t, "--+", Verdict{}, func(c *corev1.Container, p *corev1.Probe) { c.StartupProbe, p.InitialDelaySeconds = p, 3 })
	if got := marks(seen, func(v Verdict) bool { return v.Unhealthy == "failed its startup probe" }); got != "-+" || took != 13*time.Second {
		t.Errorf("unhealthy was %s, over %s", got, took)
	}
}
