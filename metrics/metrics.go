// Package metrics exports an endpoint's counters to Prometheus. One line serves them:
//
//	go http.ListenAndServe("localhost:9464", metrics.Handler(ep))
//
// A program with a registry of its own adds a collector to it:
//
//	registry.MustRegister(metrics.NewCollector(ep, metrics.WithName("orders")))
//
// Nothing is registered globally, and the counters are read only when scraped.
package metrics

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/vaderipc/vader"
)

// An Option changes what a collector exports.
type Option func(*options)

type options struct {
	name    string
	perPeer bool
}

// WithName sets the "endpoint" label of every series, which is otherwise
// "default". Endpoints that share a registry need different names.
func WithName(name string) Option { return func(o *options) { o.name = name } }

// WithPeers adds the vader_peer_* series. Each connection makes new ones, so
// they suit only endpoints with few, long-lived peers.
func WithPeers() Option { return func(o *options) { o.perPeer = true } }

// NewCollector returns a collector that reads ep.Stats at each scrape.
func NewCollector(ep *vader.Endpoint, opts ...Option) prometheus.Collector {
	o := options{name: "default"}
	for _, opt := range opts {
		opt(&o)
	}
	c := &collector{ep: ep, labels: prometheus.Labels{"endpoint": asText(o.name)}}
	c.addMessages()
	c.addOneSided()
	c.addResources()
	c.addTrouble()
	if o.perPeer {
		c.addPeers()
	}
	return c
}

// Handler serves the endpoint's metrics, and no others, at any path.
func Handler(ep *vader.Endpoint, opts ...Option) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(NewCollector(ep, opts...))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type collector struct {
	ep       *vader.Endpoint
	labels   prometheus.Labels
	families []family
}

// A family is the series of one name.
type family struct {
	desc    *prometheus.Desc
	collect func(*vader.Stats, chan<- prometheus.Metric)
}

// An emitter takes one series of a family.
type emitter func(value float64, labelValues ...string)

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, f := range c.families {
		descs <- f.desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	stats := c.ep.Stats()
	for _, f := range c.families {
		f.collect(&stats, out)
	}
}

// add declares a family: counters if the name ends in _total, and otherwise gauges.
func (c *collector) add(name, help string, labels []string, read func(*vader.Stats, emitter)) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	desc := prometheus.NewDesc(name, help, labels, c.labels)
	c.families = append(c.families, family{desc, func(s *vader.Stats, out chan<- prometheus.Metric) {
		read(s, func(value float64, labelValues ...string) {
			out <- prometheus.MustNewConstMetric(desc, kind, value, labelValues...)
		})
	}})
}

// asText makes any bytes fit for a label's value. The encoder does the quoting.
func asText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
