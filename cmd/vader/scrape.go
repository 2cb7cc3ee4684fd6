package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/vaderipc/vader/internal/printable"
)

const (
	scrapeTimeout = 5 * time.Second
	maxPageSize   = 64 << 20
)

// A page is vader's series on a metrics page at one moment.
type page struct {
	at     time.Time
	series map[model.Fingerprint]*model.Sample
}

// metricsURL completes what people type: ":9464", "host:9464" or a whole URL.
func metricsURL(text string) (*url.URL, error) {
	if strings.HasPrefix(text, ":") {
		text = "localhost" + text
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("bad URL: %w", errors.Unwrap(err)) // the wrapper would repeat a password
	}
	if u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, fmt.Errorf("bad URL %q: want HOST:PORT or http://HOST:PORT/PATH", u.Redacted())
	}
	if u.Path == "" {
		u.Path = "/metrics"
	}
	return u, nil
}

func scrape(ctx context.Context, u *url.URL) (page, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return page{}, err
	}
	request.Header.Set("Accept", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	response, err := (&http.Client{Timeout: scrapeTimeout}).Do(request)
	if err != nil {
		return page{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return page{}, fmt.Errorf("%s answered %s", u.Redacted(), response.Status)
	}

	p := page{at: time.Now(), series: map[model.Fingerprint]*model.Sample{}}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(http.MaxBytesReader(nil, response.Body, maxPageSize))
	if err != nil {
		return page{}, fmt.Errorf("%s is not a Prometheus metrics page: %.200w", u.Redacted(), err)
	}
	if families["vader_sent_messages_total"] == nil {
		return page{}, fmt.Errorf("%s has no vader metrics; the program must register metrics.NewCollector", u.Redacted())
	}
	for name, family := range families {
		if !strings.HasPrefix(name, "vader_") {
			continue
		}
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			return page{}, fmt.Errorf("%s: %w", u.Redacted(), err)
		}
		for _, sample := range samples {
			p.series[sample.Metric.Fingerprint()] = sample
		}
	}
	return p, nil
}

// ratesSince returns each series' growth per second. A counter that is new, or
// has gone down because its program restarted, grew from zero.
func (p page) ratesSince(before page) page {
	rates := page{at: p.at, series: map[model.Fingerprint]*model.Sample{}}
	for id, sample := range p.series {
		growth := sample.Value
		if old := before.series[id]; old != nil && old.Value <= growth {
			growth -= old.Value
		}
		rates.series[id] = &model.Sample{Metric: sample.Metric, Value: growth / model.SampleValue(p.at.Sub(before.at).Seconds())}
	}
	return rates
}

// sumBy adds up the series of a name that agree on the labels. Its keys are
// those labels' values, fit for a terminal and joined by tabs.
func (p page) sumBy(name string, labels ...model.LabelName) map[string]float64 {
	sums := map[string]float64{}
	for _, sample := range p.series {
		if string(sample.Metric[model.MetricNameLabel]) != name {
			continue
		}
		values := make([]string, len(labels))
		for i, label := range labels {
			values[i] = printable.Text(string(sample.Metric[label]))
		}
		sums[strings.Join(values, "\t")] += float64(sample.Value)
	}
	return sums
}

func (p page) sum(name string) float64 { return p.sumBy(name)[""] }
