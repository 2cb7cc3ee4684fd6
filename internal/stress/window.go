package stress

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/pattern"
)

// A region is two words and two equal areas. A cancelled operation may take
// effect, so only those on the second word and the second area are cancelled.
const (
	exactWord = 0
	looseWord = 8
	areas     = 16
)

func (c *conversation) regionSize() int {
	return areas + 2*(1+randomSize(rand.New(rand.NewPCG(c.seed, c.seed)), c.MaxSize))
}

// A mirror is what a window must hold.
type mirror struct {
	*conversation
	window        *vader.Window
	random        *rand.Rand
	area, scratch []byte
	word          uint64
	added, tried  uint64 // bounds on the loose word
}

func (c *conversation) exercise(ctx context.Context, window *vader.Window) error {
	size := (window.Len() - areas) / 2
	m := &mirror{
		conversation: c, window: window, random: rand.New(rand.NewPCG(rand.Uint64(), 0)),
		area: make([]byte, size), scratch: make([]byte, size),
	}
	operations := []func(context.Context) error{m.put, m.get, m.atomic, m.putLoosely, m.addLoosely}
	for range rand.IntN(64) {
		if err := operations[rand.IntN(len(operations))](ctx); err != nil {
			return fmt.Errorf("window of %d bytes: %w", window.Len(), err)
		}
		c.count(Counts{OneSided: 1})
	}
	return nil
}

// span picks a part of the exact area.
func (m *mirror) span() (offset int64, data []byte) {
	size := len(m.area) >> m.random.IntN(8)
	start := m.random.IntN(len(m.area) - size + 1)
	return int64(areas + start), m.area[start : start+size]
}

func (m *mirror) put(ctx context.Context) error {
	offset, data := m.span()
	pattern.Fill(data, m.random.Uint64())
	return m.window.Put(ctx, offset, data)
}

func (m *mirror) get(ctx context.Context) error {
	offset, want := m.span()
	got := m.scratch[:len(want)]
	if err := m.insist(ctx, func(ctx context.Context) error { return m.window.Get(ctx, offset, got) }); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("a get of %d bytes at %d differs from what was put", len(want), offset)
	}
	return nil
}

func (m *mirror) atomic(ctx context.Context) (err error) {
	var old uint64
	next := m.random.Uint64()
	switch m.random.IntN(4) {
	case 0:
		old, err = m.window.Add(ctx, exactWord, next-m.word)
	case 1:
		old, err = m.window.Swap(ctx, exactWord, next)
	case 2:
		old, err = m.window.CompareAndSwap(ctx, exactWord, m.word, next)
	default:
		old, err = m.window.CompareAndSwap(ctx, exactWord, m.word+1, next)
		next = m.word
	}
	if err == nil && old != m.word {
		return fmt.Errorf("an atomic found %#x, not %#x", old, m.word)
	}
	m.word = next
	return err
}

func (m *mirror) putLoosely(ctx context.Context) error {
	_, err := m.impatiently(ctx, func(ctx context.Context) error {
		return m.window.Put(ctx, int64(areas+len(m.area)), m.scratch)
	})
	return err
}

func (m *mirror) addLoosely(ctx context.Context) error {
	_, err := m.impatiently(ctx, func(ctx context.Context) error {
		old, err := m.window.Add(ctx, looseWord, 1)
		if err == nil && (old < m.added || old > m.tried) {
			return fmt.Errorf("%d of %d additions succeeded, and their sum is %d", m.added, m.tried, old)
		}
		if m.tried++; err == nil {
			m.added++
		}
		return err
	})
	return err
}
