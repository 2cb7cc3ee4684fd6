package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/vaderipc/vader"
)

func (c *collector) addMessages() {
	c.byPath("sent", func(t *vader.Traffic) vader.Paths { return t.Sent })
	c.byPath("received", func(t *vader.Traffic) vader.Paths { return t.Received })
	c.addSizes()
	c.byTransport("vader_blocked_sends_total", "Sends that had to sleep.",
		func(t *vader.Traffic) float64 { return float64(t.BlockedSends) })
	c.byTransport("vader_blocked_send_seconds_total", "Time that sends have spent waiting.",
		func(t *vader.Traffic) float64 { return t.BlockedTime.Seconds() })
	c.single("vader_sleeps_total", "Waits that gave up polling and slept.",
		func(s *vader.Stats) float64 { return float64(s.Sleeps) })
	c.byTransport("vader_doorbells_total", "Wake-ups sent to peers.",
		func(t *vader.Traffic) float64 { return float64(t.Doorbells) })
}

func (c *collector) addResources() {
	c.byTransport("vader_peers", "Peers that are connected.",
		func(t *vader.Traffic) float64 { return float64(t.Peers) })
	c.byTransport("vader_unreceived_messages", "Messages that wait for a receive.",
		func(t *vader.Traffic) float64 { return float64(t.Unreceived.Messages) })
	c.byTransport("vader_unreceived_bytes", "Bytes of the messages that wait for a receive.",
		func(t *vader.Traffic) float64 { return float64(t.Unreceived.Bytes) })
	c.single("vader_fastboxes", "Fastboxes in use.",
		func(s *vader.Stats) float64 { return float64(s.Fastboxes) })
	c.single("vader_fastboxes_limit", "Most fastboxes that may be in use.",
		func(s *vader.Stats) float64 { return float64(s.FastboxLimit) })
	c.single("vader_fragments", "Fragments in use.",
		func(s *vader.Stats) float64 { return float64(s.Fragments) })
	c.single("vader_mapped_bytes", "Shared memory that is mapped, whether resident or not.",
		func(s *vader.Stats) float64 { return float64(s.MappedBytes) })
}

func (c *collector) addTrouble() {
	c.byReason("vader_fallbacks_total", "Times that a peer got a slower transport or mechanism than it could have had.",
		func(s *vader.Stats) map[string]uint64 { return s.Fallbacks })
	c.byReason("vader_peers_refused_total", "Connections that did not become peers.",
		func(s *vader.Stats) map[string]uint64 { return s.Refused })
	c.single("vader_peers_lost_total", "Peers that died or became unreachable.",
		func(s *vader.Stats) float64 { return float64(s.PeersLost) })
	c.single("vader_protocol_errors_total", "Peers that were dropped for breaking the protocol.",
		func(s *vader.Stats) float64 { return float64(s.ProtocolErrors) })
}

func (c *collector) addOneSided() {
	labels := []string{"mechanism", "operation"}
	each := func(value func(vader.Operations) uint64) func(*vader.Stats, emitter) {
		return func(s *vader.Stats, emit emitter) {
			for mechanism, o := range s.ByMechanism {
				emit(float64(value(o.Put)), mechanism, "put")
				emit(float64(value(o.Get)), mechanism, "get")
				emit(float64(value(o.Atomic)), mechanism, "atomic")
			}
		}
	}
	c.add("vader_one_sided_operations_total", "Puts, gets and atomics that this endpoint completed.", labels,
		each(func(o vader.Operations) uint64 { return o.Count }))
	c.add("vader_one_sided_bytes_total", "Bytes of the puts, gets and atomics that this endpoint completed.", labels,
		each(func(o vader.Operations) uint64 { return o.Bytes }))
}

func (c *collector) addPeers() {
	c.add("vader_peer_info", "Always 1; says who a peer is.", []string{"peer", "transport", "address", "pid"},
		func(s *vader.Stats, emit emitter) {
			for _, p := range s.ByPeer {
				emit(1, strconv.FormatUint(p.ID, 10), p.Transport, asText(p.RemoteAddr), strconv.Itoa(p.PID))
			}
		})
	c.byPeer("vader_peer_sent_messages_total", "Messages sent to a peer.",
		func(t *vader.Traffic) float64 { return float64(t.Sent.Total().Messages) })
	c.byPeer("vader_peer_sent_bytes_total", "Bytes sent to a peer.",
		func(t *vader.Traffic) float64 { return float64(t.Sent.Total().Bytes) })
	c.byPeer("vader_peer_received_messages_total", "Messages received from a peer.",
		func(t *vader.Traffic) float64 { return float64(t.Received.Total().Messages) })
	c.byPeer("vader_peer_received_bytes_total", "Bytes received from a peer.",
		func(t *vader.Traffic) float64 { return float64(t.Received.Total().Bytes) })
	c.byPeer("vader_peer_unreceived_bytes", "Bytes from a peer that wait for a receive.",
		func(t *vader.Traffic) float64 { return float64(t.Unreceived.Bytes) })
	c.byPeer("vader_peer_blocked_send_seconds_total", "Time that sends to a peer have spent waiting.",
		func(t *vader.Traffic) float64 { return t.BlockedTime.Seconds() })
}

// addSizes exports every second power of two from 16 B to 1 GiB.
func (c *collector) addSizes() {
	desc := prometheus.NewDesc("vader_sent_message_size_bytes", "Sizes of the messages sent.", nil, c.labels)
	c.families = append(c.families, family{desc, func(s *vader.Stats, out chan<- prometheus.Metric) {
		var count uint64
		buckets := map[float64]uint64{}
		for power, n := range s.SentSizes {
			count += n
			if 4 <= power && power <= 30 && power%2 == 0 {
				buckets[float64(uint64(1)<<power)] = count
			}
		}
		out <- prometheus.MustNewConstHistogram(desc, count, float64(s.Sent.Total().Bytes), buckets)
	}})
}

func (c *collector) byPath(verb string, paths func(*vader.Traffic) vader.Paths) {
	labels := []string{"transport", "path"}
	each := func(value func(vader.Count) uint64) func(*vader.Stats, emitter) {
		return func(s *vader.Stats, emit emitter) {
			for transport, t := range s.ByTransport {
				p := paths(&t)
				emit(float64(value(p.Fastbox)), transport, "fastbox")
				emit(float64(value(p.Fragment)), transport, "fragment")
				emit(float64(value(p.Pipeline)), transport, "pipeline")
				emit(float64(value(p.SingleCopy)), transport, "single_copy")
				emit(float64(value(p.ZeroCopy)), transport, "zero_copy")
			}
		}
	}
	c.add("vader_"+verb+"_messages_total", "Messages "+verb+".", labels,
		each(func(n vader.Count) uint64 { return n.Messages }))
	c.add("vader_"+verb+"_bytes_total", "Payload bytes "+verb+".", labels,
		each(func(n vader.Count) uint64 { return n.Bytes }))
}

func (c *collector) single(name, help string, value func(*vader.Stats) float64) {
	c.add(name, help, nil, func(s *vader.Stats, emit emitter) { emit(value(s)) })
}

func (c *collector) byTransport(name, help string, value func(*vader.Traffic) float64) {
	c.add(name, help, []string{"transport"}, func(s *vader.Stats, emit emitter) {
		for transport, t := range s.ByTransport {
			emit(value(&t), transport)
		}
	})
}

func (c *collector) byReason(name, help string, counts func(*vader.Stats) map[string]uint64) {
	c.add(name, help, []string{"reason"}, func(s *vader.Stats, emit emitter) {
		for reason, n := range counts(s) {
			emit(float64(n), reason)
		}
	})
}

func (c *collector) byPeer(name, help string, value func(*vader.Traffic) float64) {
	c.add(name, help, []string{"peer"}, func(s *vader.Stats, emit emitter) {
		for i := range s.ByPeer {
			emit(value(&s.ByPeer[i].Traffic), strconv.FormatUint(s.ByPeer[i].ID, 10))
		}
	})
}
