package metrics_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/testenv"
	"github.com/vaderipc/vader/metrics"
	"github.com/vaderipc/vader/single_copy"
)

func TestMain(m *testing.M) {
	testenv.Main(m, map[string]func([]string) error{"dial": dialAndWait})
}

// dialAndWait sends one message, and stays until its standard input ends.
func dialAndWait(args []string) error {
	ep, err := vader.Open(vader.Config{})
	if err != nil {
		return err
	}
	peer, err := ep.Dial(context.Background(), args[0])
	if err != nil {
		return err
	}
	if err := peer.Send(context.Background(), 1, []byte("hello")); err != nil {
		return err
	}
	_, err = bufio.NewReader(os.Stdin).ReadByte()
	return err
}

func needCMA(t *testing.T) {
	if err := single_copy.Probe(single_copy.CMA); err != nil {
		t.Skip(err)
	}
}

// expectTraffic checks that the client has sent, and the server received, this and nothing else.
func (p *pair) expectTraffic(t *testing.T, labels string, messages, size int) {
	t.Helper()
	for ep, verb := range map[*vader.Endpoint]string{p.client: "sent", p.server: "received"} {
		expect(t, ep, map[string]int{
			"vader_" + verb + "_messages_total":           messages,
			"vader_" + verb + "_messages_total " + labels: messages,
			"vader_" + verb + "_bytes_total":              messages * size,
			"vader_" + verb + "_bytes_total " + labels:    messages * size,
		})
	}
}

func TestExactCountsOnEachPath(t *testing.T) {
	const secret = "a secret for the tests"
	for labels, c := range map[string]struct {
		cfg  vader.Config
		addr string
		size int
	}{
		"transport=shm path=fragment":  {vader.Config{FboxMax: vader.Off}, "", 5000},
		"transport=shm path=pipeline":  {vader.Config{SingleCopy: "^cma,xpmem"}, "", 300_000},
		"transport=unix path=fragment": {vader.Config{Transports: "unix"}, "", 8},
		"transport=tcp path=fragment":  {vader.Config{Transports: "tcp", Secret: secret}, "tcp://127.0.0.1:0", 8},
		"transport=tcp path=pipeline":  {vader.Config{Transports: "tcp", Secret: secret}, "tcp://127.0.0.1:0", 300_000},
	} {
		t.Run(labels, func(t *testing.T) {
			p := newPair(t, c.cfg, c.addr)
			p.exchange(t, 7, c.size)
			p.expectTraffic(t, labels, 7, c.size)
		})
	}
}

// The receiver times the pipeline against a single copy, so it uses both.
func TestExactCountsWithSingleCopy(t *testing.T) {
	needCMA(t)
	const messages, size = 40, 200_000
	p := newPair(t, vader.Config{}, "")
	p.exchange(t, messages, size)
	pulled := int(sum(t, scrape(t, p.server), "vader_received_messages_total path=single_copy"))
	if pulled == 0 {
		t.Error("no message took a single copy")
	}
	p.expectTraffic(t, "transport=shm", messages, size)
	expect(t, p.client, map[string]int{
		"vader_sent_messages_total path=single_copy": pulled,
		"vader_sent_bytes_total path=single_copy":    pulled * size,
		"vader_sent_messages_total path=pipeline":    messages - pulled,
	})
}

func TestExactCountsAcrossPromotionToAFastbox(t *testing.T) {
	p := newPair(t, vader.Config{FboxThreshold: 10, FboxMax: 3}, "")
	p.exchange(t, 100, 24)
	expect(t, p.client, map[string]int{
		"vader_sent_messages_total path=fragment":    10,
		"vader_sent_messages_total path=fastbox":     90,
		"vader_sent_bytes_total path=fastbox":        90 * 24,
		"vader_sent_message_size_bytes_bucket le=16": 0,
		"vader_sent_message_size_bytes_bucket le=64": 100,
		"vader_sent_message_size_bytes_sum":          2400,
		"vader_fastboxes":                            1,
		"vader_fastboxes_limit":                      3,
	})
	expect(t, p.server, map[string]int{
		"vader_received_messages_total path=fragment": 10,
		"vader_received_messages_total path=fastbox":  90,
	})
}

func TestExactCountsOfLoans(t *testing.T) {
	const size = 1 << 20
	p := newPair(t, vader.Config{}, "")
	for range 3 {
		loan, err := p.toServer.Loan(t.Context(), size)
		check(t, err)
		sent := make(chan error, 1)
		go func() { sent <- p.toServer.SendBuffer(t.Context(), 1, loan, size) }()
		got, _, err := p.fromClient.RecvBuffer(t.Context(), 1)
		check(t, errors.Join(err, <-sent))
		got.Release()
	}
	p.expectTraffic(t, "transport=shm path=zero_copy", 3, size)
}

func TestExactCountsOnEachMechanism(t *testing.T) {
	for _, mechanism := range []string{"mapped", "cma", "emulated"} {
		t.Run(mechanism, func(t *testing.T) {
			cfg, atomics := vader.Config{SingleCopy: mechanism}, mechanism
			if mechanism == "cma" {
				needCMA(t)
				atomics = "emulated" // the owner runs them
			}
			p, ctx := newPair(t, cfg, ""), t.Context()
			region, err := p.server.Alloc(1<<20, vader.ReadWrite)
			check(t, err)
			defer region.Close()
			window, err := p.toServer.Attach(ctx, region.Key())
			check(t, err)
			data := make([]byte, 100_000)
			_, err = window.Add(ctx, 8, 1)
			check(t, errors.Join(err, window.Put(ctx, 0, data), window.Put(ctx, 0, data), window.Get(ctx, 0, data)))
			if window.Get(ctx, 1<<20, data) == nil {
				t.Error("a get out of range succeeded")
			}
			want := map[string]int{
				"vader_one_sided_operations_total":                                       4,
				"vader_one_sided_operations_total operation=put mechanism=" + mechanism:  2,
				"vader_one_sided_bytes_total operation=put mechanism=" + mechanism:       200_000,
				"vader_one_sided_bytes_total operation=get mechanism=" + mechanism:       100_000,
				"vader_one_sided_operations_total operation=atomic mechanism=" + atomics: 1,
				"vader_sent_messages_total":                                              0,
			}
			expect(t, p.client, want)
			check(t, errors.Join(window.Close(), p.toServer.Close()))
			expect(t, p.client, want)
		})
	}
}

func TestCountsNeverGoDownAsPeersLeave(t *testing.T) {
	const peers = 50
	p := newPair(t, vader.Config{}, "")
	ctx, stop := context.WithCancel(t.Context())
	fell := make(chan bool, 1)
	go func() {
		var last, now uint64
		for ctx.Err() == nil && now >= last {
			last, now = now, p.server.Stats().Received.Total().Messages
		}
		fell <- now < last
	}()
	for i := range peers {
		if i > 0 {
			p.connect(t)
		}
		p.exchange(t, 20, 10)
		check(t, p.toServer.Close())
		if _, err := p.fromClient.Recv(ctx, 1, nil); err != io.EOF {
			t.Fatal(err)
		}
	}
	if stop(); <-fell {
		t.Error("a count went down")
	}
	check(t, p.server.Close())
	p.expectTraffic(t, "transport=shm", peers*20, 10)
	expect(t, p.server, map[string]int{
		"vader_peers": 0, "vader_fastboxes": 0, "vader_fragments": 0, "vader_mapped_bytes": 0,
		"vader_peers_lost_total": 0, "vader_fallbacks_total": 0,
	})
}

func TestScrapeSeesBlockedCallsWithoutWaiting(t *testing.T) {
	p := newPair(t, vader.Config{}, "")
	big := make([]byte, 1<<20)
	done := make(chan error, 2)
	go func() {
		_, err := p.fromClient.Recv(t.Context(), 2, nil)
		done <- err
	}()
	check(t, p.toServer.Send(t.Context(), 3, big[:100]))
	await(t, p.server, "vader_unreceived_messages", 1)
	expect(t, p.server, map[string]int{"vader_unreceived_bytes": 100, "vader_received_messages_total": 0})

	go func() { done <- p.toServer.Send(t.Context(), 1, big) }()
	await(t, p.client, "vader_blocked_sends_total", 1)
	await(t, p.server, "vader_unreceived_messages", 2)
	expect(t, p.client, map[string]int{"vader_sent_messages_total": 1})

	_, err := p.fromClient.Recv(t.Context(), 1, make([]byte, len(big)))
	check(t, errors.Join(err, p.toServer.Send(t.Context(), 2, nil), <-done, <-done))
	if sum(t, scrape(t, p.client), "vader_blocked_send_seconds_total") == 0 {
		t.Error("no time was spent blocked")
	}
}

func TestOnlyASleeperCostsADoorbell(t *testing.T) {
	p := newPair(t, vader.Config{Spin: vader.Off}, "")
	for round := 1; round <= 3; round++ {
		done := make(chan error)
		go func() {
			_, err := p.fromClient.Recv(t.Context(), 1, nil)
			done <- err
		}()
		await(t, p.server, "vader_sleeps_total", float64(round))
		check(t, errors.Join(p.toServer.Send(t.Context(), 1, nil), <-done))

		check(t, p.toServer.Send(t.Context(), 1, nil))
		_, err := p.fromClient.Recv(t.Context(), 1, nil)
		check(t, err)
		expect(t, p.client, map[string]int{"vader_doorbells_total transport=shm": round, "vader_sleeps_total": 0})
		expect(t, p.server, map[string]int{"vader_doorbells_total": 0, "vader_sleeps_total": round})
	}
}

func TestLostPeerIsCounted(t *testing.T) {
	p := newPair(t, vader.Config{}, "")
	child := testenv.Command("dial", p.listener.Addr())
	stdin, err := child.StdinPipe()
	check(t, errors.Join(err, child.Start()))
	defer stdin.Close()
	peer, err := p.listener.Accept(t.Context())
	check(t, err)
	_, err = peer.Recv(t.Context(), 1, make([]byte, 5))
	check(t, errors.Join(err, child.Process.Kill()))
	_ = child.Wait() // killed
	await(t, p.server, "vader_peers_lost_total", 1)
	expect(t, p.server, map[string]int{"vader_peers": 1, "vader_received_bytes_total": 5, "vader_protocol_errors_total": 0})
}

func TestRefusalsAreCountedByReason(t *testing.T) {
	p := newPair(t, vader.Config{MaxPeers: 1}, filepath.Join(t.TempDir(), "s"))
	if _, err := open(t, vader.Config{}).Dial(t.Context(), p.listener.Addr()); err == nil {
		t.Fatal("a peer beyond MaxPeers was let in")
	}
	await(t, p.server, "vader_peers_refused_total reason=max_peers", 1)

	stranger, err := net.Dial("unix", p.listener.Addr())
	check(t, err)
	defer stranger.Close()
	_, err = io.WriteString(stranger, strings.Repeat("GET / HTTP/1.1\r\n", 10))
	check(t, err)
	await(t, p.server, "vader_peers_refused_total reason=malformed", 1)
	expect(t, p.server, map[string]int{"vader_peers_refused_total": 2, "vader_peers": 1})
}

func TestFallBackIsCounted(t *testing.T) {
	listener, err := open(t, vader.Config{Transports: "^shm"}).Listen("")
	check(t, err)
	client := open(t, vader.Config{})
	_, err = client.Dial(t.Context(), listener.Addr())
	check(t, err)
	expect(t, client, map[string]int{"vader_fallbacks_total": 1, "vader_fallbacks_total reason=forbidden": 1, "vader_peers transport=unix": 1})
}

func TestPeerAddressStaysText(t *testing.T) {
	p := newPair(t, vader.Config{}, filepath.Join(t.TempDir(), "\"}\\\xff"))
	for _, sample := range scrape(t, p.client, metrics.WithPeers()) {
		if strings.HasSuffix(string(sample.Metric["address"]), "/\"}\\\uFFFD") {
			return
		}
	}
	t.Error("no series has the address")
}
