package cuda

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/vaderipc/vader"
)

// heldMessages were taken from the peer by a receive that then failed.
type heldMessages struct {
	mu       sync.Mutex
	arrivals uint64
	messages []*message // in order of arrival
	watchers []*context.CancelFunc
	closed   bool
}

// takeOrWatch returns the oldest message with the tag. If there is none,
// interrupt is called for each message that is put, until unwatch.
func (h *heldMessages) takeOrWatch(tag vader.Tag, interrupt *context.CancelFunc) *message {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, m := range h.messages {
		if m.Tag == tag || tag == vader.AnyTag && m.Tag >= 0 {
			h.messages = slices.Delete(h.messages, i, i+1)
			return m
		}
	}
	h.watchers = append(h.watchers, interrupt)
	return nil
}

// unwatch returns the place in order of a message that has just arrived.
func (h *heldMessages) unwatch(interrupt *context.CancelFunc) uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers = slices.DeleteFunc(h.watchers, func(w *context.CancelFunc) bool { return w == interrupt })
	h.arrivals++
	return h.arrivals
}

func (h *heldMessages) put(m *message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		m.buffer.Release()
		return
	}
	h.messages = append(h.messages, m)
	slices.SortFunc(h.messages, func(a, b *message) int { return cmp.Compare(a.order, b.order) })
	for _, interrupt := range h.watchers {
		(*interrupt)()
	}
}

func (h *heldMessages) discard() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.messages {
		m.buffer.Release()
	}
	h.messages, h.closed = nil, true
}
