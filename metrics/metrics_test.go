package metrics_test

import (
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/testenv"
	"github.com/vaderipc/vader/metrics"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, cfg vader.Config) *vader.Endpoint {
	t.Helper()
	ep, err := vader.Open(cfg)
	check(t, err)
	t.Cleanup(func() { ep.Close() })
	return ep
}

// A pair is a client and a server, and each one's peer for the other.
type pair struct {
	client, server       *vader.Endpoint
	listener             *vader.Listener
	toServer, fromClient *vader.Peer
}

func newPair(t testing.TB, cfg vader.Config, addr string) *pair {
	t.Helper()
	p := &pair{client: open(t, cfg), server: open(t, cfg)}
	var err error
	p.listener, err = p.server.Listen(addr)
	check(t, err)
	p.connect(t)
	return p
}

func (p *pair) connect(t testing.TB) {
	t.Helper()
	var err error
	p.toServer, err = p.client.Dial(t.Context(), p.listener.Addr())
	check(t, err)
	p.fromClient, err = p.listener.Accept(t.Context())
	check(t, err)
}

// exchange moves messages from the client to the server, one at a time.
func (p *pair) exchange(t testing.TB, messages, size int) {
	t.Helper()
	msg, buf, sent := make([]byte, size), make([]byte, size), make(chan error, 1)
	for range messages {
		go func() { sent <- p.toServer.Send(context.Background(), 1, msg) }()
		_, err := p.fromClient.Recv(t.Context(), 1, buf)
		check(t, err)
		check(t, <-sent)
	}
}

func render(ep *vader.Endpoint, opts ...metrics.Option) string {
	response := httptest.NewRecorder()
	metrics.Handler(ep, opts...).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

func scrape(t testing.TB, ep *vader.Endpoint, opts ...metrics.Option) model.Vector {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(render(ep, opts...)))
	check(t, err)
	samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, slices.Collect(maps.Values(families))...)
	check(t, err)
	return samples
}

// sum adds up the series that a selector such as "name label=value" matches.
func sum(t testing.TB, samples model.Vector, selector string) (total float64) {
	t.Helper()
	matched := false
	for _, sample := range samples {
		differs := func(term string) bool {
			label, value, _ := strings.Cut(term, "=")
			return string(sample.Metric[model.LabelName(label)]) != value
		}
		if !slices.ContainsFunc(strings.Fields("__name__="+selector), differs) {
			total, matched = total+float64(sample.Value), true
		}
	}
	if !matched {
		t.Fatalf("no series matches %s", selector)
	}
	return total
}

func expect(t testing.TB, ep *vader.Endpoint, want map[string]int, opts ...metrics.Option) {
	t.Helper()
	samples := scrape(t, ep, opts...)
	for selector, n := range want {
		if got := sum(t, samples, selector); got != float64(n) {
			t.Errorf("%s is %v, want %d", selector, got, n)
		}
	}
}

// await scrapes until a count, which another goroutine moves, has a value.
func await(t testing.TB, ep *vader.Endpoint, selector string, want float64) {
	t.Helper()
	for sum(t, scrape(t, ep), selector) != want {
		continue // the test's timeout ends a wait in vain
	}
}

func TestEndpointsShareARegistry(t *testing.T) {
	p := newPair(t, vader.Config{}, "")
	registry := prometheus.NewPedanticRegistry()
	check(t, registry.Register(metrics.NewCollector(p.client)))
	check(t, registry.Register(metrics.NewCollector(p.server, metrics.WithName("server"), metrics.WithPeers())))
	families, err := registry.Gather()
	check(t, err)
	samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, families...)
	check(t, err)
	for _, name := range []string{"default", "server"} {
		if got := sum(t, samples, "vader_peers endpoint="+name); got != 1 {
			t.Errorf("%s has %v peers", name, got)
		}
	}
}

func TestSeriesAreFixedUnlessPeersAreAskedFor(t *testing.T) {
	p := newPair(t, vader.Config{}, "")
	p.exchange(t, 3, 10)
	if idle, busy := scrape(t, open(t, vader.Config{})), scrape(t, p.server); len(idle) != len(busy) {
		t.Errorf("%d series with no peer, and %d with one", len(idle), len(busy))
	}
	p.connect(t)
	p.exchange(t, 5, 10)
	expect(t, p.server, map[string]int{
		"vader_peer_info": 2,
		"vader_peer_received_messages_total peer=1": 3,
		"vader_peer_received_bytes_total peer=2":    50,
	}, metrics.WithPeers())
}

func TestTextStaysText(t *testing.T) {
	const name = "a\"} 1\nvader_peers_lost_total{x=\"\\"
	for _, sample := range scrape(t, open(t, vader.Config{}), metrics.WithName(name+"\xff")) {
		if got := sample.Metric["endpoint"]; got != name+"\uFFFD" {
			t.Fatalf("endpoint is %q", got)
		}
	}
}

func TestDocumentationListsEverySeries(t *testing.T) {
	page, err := os.ReadFile("../docs/metrics.md")
	check(t, err)
	list := func(pattern, text string) (found []string) {
		for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, strings.Join(m[1:], " "))
		}
		return slices.Compact(slices.Sorted(slices.Values(found)))
	}
	served := render(newPair(t, vader.Config{}, "").server, metrics.WithPeers())
	got, want := list("(?m)^\\| `(vader_\\w+)` \\| (\\w+) ", string(page)), list(`# TYPE (\w+) (\w+)`, served)
	if !slices.Equal(got, want) {
		t.Errorf("the page lists\n%q\nand the collector serves\n%q", got, want)
	}
	for _, value := range list(`(?:reason|path|transport|mechanism|operation)="(\w+)"`, served) {
		if !strings.Contains(string(page), "`"+value+"`") {
			t.Errorf("the page lacks the label value %s", value)
		}
	}
}

func TestPromtoolAcceptsMetricsAndRules(t *testing.T) {
	promtool := testenv.Need(t, "promtool")
	for _, line := range []string{"check metrics", "check rules alerts.yml", "test rules testdata/alerts_test.yml"} {
		cmd := exec.Command(promtool, strings.Fields(line)...)
		cmd.Stdin = strings.NewReader(render(newPair(t, vader.Config{}, "").server, metrics.WithPeers()))
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", line, err, out)
		}
	}
}

func TestOnlyThisPackageLinksPrometheus(t *testing.T) {
	out, err := exec.Command(testenv.Need(t, "go"), "list", "-deps", "..", "../netconn", "../group").CombinedOutput()
	if err != nil || strings.Contains(string(out), "prometheus") {
		t.Errorf("go list: %v\n%s", err, out)
	}
}
