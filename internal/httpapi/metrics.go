package httpapi

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
)

// metrics count requests, under upstream's names and labels.
type metrics struct {
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
	watches  *prometheus.GaugeVec
}

func newMetrics(registry *prometheus.Registry) *metrics {
	labels := func(more ...string) []string {
		return append([]string{"verb", "group", "version", "resource", "subresource", "scope", "component"}, more...)
	}
	m := &metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "apiserver_request_total", Help: "Requests that have been answered."}, labels("dry_run", "code")),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "apiserver_request_duration_seconds", Help: "The time that requests took.",
			Buckets: []float64{.0005, .001, .005, .025, .05, .1, .2, .4, 1, 2, 5, 10, 30, 60}}, labels("dry_run")),
		watches: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "apiserver_longrunning_requests", Help: "Watches that are open."}, labels()),
	}
	registry.MustRegister(m.requests, m.duration, m.watches)
	return m
}

func (m *metrics) observe(c *call, took time.Duration) {
	dryRun := ""
	if c.request.DryRun {
		dryRun = "All"
	}
	labels := append(c.labels(), dryRun)
	m.duration.WithLabelValues(labels...).Observe(took.Seconds())
	m.requests.WithLabelValues(append(labels, strconv.Itoa(cmp.Or(c.w.code, http.StatusOK)))...).Inc()
}

// watching counts a watch until the function that it returns is called.
func (m *metrics) watching(c *call) func() {
	gauge := m.watches.WithLabelValues(c.labels()...)
	gauge.Inc()
	return gauge.Dec
}

// labels never repeat what a client made up, so no client can make the series grow.
func (c *call) labels() []string {
	if !c.served {
		verb := "other"
		if c.r.Method == http.MethodGet {
			verb = http.MethodGet
		}
		return append(make([]string, 0, 9), verb, "", "", "", "", "", "")
	}
	verb, scope := c.r.Method, "cluster"
	switch {
	case c.Verb == "list", c.Verb == "watch":
		verb = strings.ToUpper(c.Verb)
	case c.Verb == "patch" && c.contentType() == string(types.ApplyYAMLPatchType):
		verb = "APPLY"
	case c.Verb == "":
		verb = "other"
	}
	if c.Name != "" || c.Verb == "create" {
		scope = "resource"
	} else if c.Namespace != "" {
		scope = "namespace"
	}
	return append(make([]string, 0, 9), verb, c.Group, c.Version, c.Resource, c.Subresource, scope, "apiserver")
}
