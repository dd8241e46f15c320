package crd

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

type metrics struct {
	catalog         *Catalog
	duration        *prometheus.HistogramVec
	errors, lookups *prometheus.CounterVec
}

var (
	upMetric      = prometheus.NewDesc("proa_conversion_webhook_up", "Whether the last conversion reached the webhook.", []string{"crd_name"}, nil)
	breakerMetric = prometheus.NewDesc("proa_conversion_breaker_state", "0 while calls pass, 1 during a probe, 2 while they fail fast.", []string{"crd_name"}, nil)
)

func newMetrics(c *Catalog) *metrics {
	m := &metrics{
		catalog: c,
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "apiserver_crd_conversion_webhook_duration_seconds", Help: "Time of a call to a conversion webhook.", Buckets: prometheus.ExponentialBuckets(0.001, 2, 15),
		}, []string{"crd_name", "from_version", "to_version", "succeeded"}),
		errors:  prometheus.NewCounterVec(prometheus.CounterOpts{Name: "proa_conversion_errors_total", Help: "Calls to a conversion webhook that failed."}, []string{"crd_name", "type"}),
		lookups: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "proa_conversion_cache_lookups_total", Help: "Objects that were looked for in the conversion cache."}, []string{"crd_name", "result"}),
	}
	c.Metrics.MustRegister(m, m.duration, m.errors, m.lookups,
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "proa_conversion_cache_bytes", Help: "What the conversion cache holds."}, c.cache.size))
	return m
}

func (m *metrics) observer(name string) func(from, to string, took time.Duration, fault string) {
	return func(from, to string, took time.Duration, fault string) {
		if m.duration.WithLabelValues(name, from, to, strconv.FormatBool(fault == "")).Observe(took.Seconds()); fault != "" {
			m.errors.WithLabelValues(name, fault).Inc()
		}
	}
}

func (m *metrics) looked(name string, hits, misses int) {
	m.lookups.WithLabelValues(name, "hit").Add(float64(hits))
	m.lookups.WithLabelValues(name, "miss").Add(float64(misses))
}

func (m *metrics) forget(name string) {
	for _, series := range []*prometheus.MetricVec{m.duration.MetricVec, m.errors.MetricVec, m.lookups.MetricVec} {
		series.DeletePartialMatch(prometheus.Labels{"crd_name": name})
	}
}

func (*metrics) Describe(chan<- *prometheus.Desc) {}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for name, r := range *m.catalog.resources.Load() {
		if r.webhook != nil {
			state, up := r.webhook.Breaker.State()
			out <- prometheus.MustNewConstMetric(breakerMetric, prometheus.GaugeValue, float64(state), name)
			out <- prometheus.MustNewConstMetric(upMetric, prometheus.GaugeValue, map[bool]float64{true: 1}[up], name)
		}
	}
}
