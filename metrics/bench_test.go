package metrics_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/metrics"
)

func scraper(ep *vader.Endpoint) func() {
	handler := metrics.Handler(ep)
	return func() { handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)) }
}

func BenchmarkScrape(b *testing.B) {
	scrape := scraper(newPair(b, vader.Config{}, "").server)
	for b.Loop() {
		scrape()
	}
}

// BenchmarkStreamWhileScraped reports by how much ten scrapes a second, of each
// end, slow an 8 B stream. The machine's speed drifts, so it alternates windows
// with and without a scrape, and takes the median over neighbouring pairs.
func BenchmarkStreamWhileScraped(b *testing.B) {
	const window = 100 * time.Millisecond
	p, ctx := newPair(b, vader.Config{}, ""), b.Context()
	scrapeClient, scrapeServer := scraper(p.client), scraper(p.server)
	go func() {
		for buf := make([]byte, 8); ; {
			if _, err := p.fromClient.Recv(ctx, 1, buf); err != nil {
				return
			}
		}
	}()
	msg := make([]byte, 8)
	rate := func(meanwhile ...func()) float64 {
		for _, f := range meanwhile {
			go f()
		}
		sent, start := 0, time.Now()
		for ; sent%1024 != 0 || time.Since(start) < window; sent++ {
			if err := p.toServer.Send(ctx, 1, msg); err != nil {
				b.Fatal(err)
			}
		}
		return float64(sent) / time.Since(start).Seconds()
	}

	var rates, losses []float64
	for b.Loop() {
		alone, scraped := rate(), rate(scrapeClient, scrapeServer)
		rates, losses = append(rates, alone), append(losses, 100*(1-scraped/alone))
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	b.ReportMetric(median(rates), "msgs/s")
	b.ReportMetric(median(losses), "%slower")
}
