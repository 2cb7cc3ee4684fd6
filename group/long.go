package group

import (
	"math/bits"
	"slices"
)

const (
	// segmentSize is the length of the messages that carry a reduction.
	segmentSize = 32 << 10
	// window is the most segments that a rank sends ahead of their receiver.
	window = 4
	// batchSize is what a parent lets a child send at a time.
	batchSize = window * segmentSize
	// chunkSize is the part of a vector that is reduced and gathered at a time,
	// so that it stays in the cache meanwhile.
	chunkSize = 256 << 10
	// relaySize is the length of the messages that carry a broadcast. A rank
	// passes on each while its parent prepares the next.
	relaySize = 1 << 20
)

// piece returns the i'th piece of b, which is empty past b's end.
func piece(b []byte, i, size int) []byte {
	b = b[min(i*size, len(b)):]
	return b[:min(size, len(b))]
}

func pieces(b []byte, size int) int { return (len(b) + size - 1) / size }

func (g *Group) broadcastLong(values []byte) error {
	at := g.narrowPlace(g.collective.header.root)
	size := relaySize
	if slices.ContainsFunc(g.members, func(m member) bool { return m.Crowded }) {
		size = segmentSize // sent without waiting for the receiver to get a CPU
	}
	for i := range pieces(values, size) {
		part := piece(values, i, size)
		if at.parent != noRank {
			if err := g.recvPart(at.parent, part, nil); err != nil {
				return err
			}
		}
		if err := g.sendDown(at, part); err != nil {
			return err
		}
	}
	return nil
}

// reduceLong moves batches up the narrow tree. A child sends a batch only when
// its parent has asked for it with an empty message, so it cannot run ahead.
func (g *Group) reduceLong(values []byte, combine combiner) error {
	c := &g.collective
	at := g.narrowPlace(c.header.root)
	if err := g.sendDown(at, nil); err != nil {
		return err
	}
	for i, n := 0, pieces(values, batchSize); i < n; i++ {
		batch := piece(values, i, batchSize)
		if at.parent != noRank && len(at.children) > 0 {
			c.sum = append(c.sum[:0], batch...)
			batch = c.sum
		}
		for _, child := range at.children {
			err := g.recvSegments(child, batch, combine)
			if err == nil && i+1 < n {
				err = g.send(child, nil)
			}
			if err != nil {
				return err
			}
		}
		if at.parent != noRank {
			if err := g.sendWhenAsked(at.parent, batch); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *Group) sendWhenAsked(rank int, batch []byte) error {
	if err := g.recvPart(rank, nil, nil); err != nil {
		return err
	}
	return g.sendSegments(rank, batch)
}

// allReduceLong works among the largest power of two of the ranks. Each of the
// rest hands its values to one of those and gets the result back.
func (g *Group) allReduceLong(values []byte, combine combiner) error {
	workers := 1 << (bits.Len(uint(g.size)) - 1)
	twin := g.rank ^ workers
	for i := range pieces(values, chunkSize) {
		chunk := piece(values, i, chunkSize)
		var err error
		switch {
		case twin >= g.size:
			err = g.halve(chunk, 1, workers, combine)
		case twin < g.rank:
			if err = g.sendSegments(twin, chunk); err == nil {
				err = g.recvSegments(twin, chunk, nil)
			}
		default:
			if err = g.recvSegments(twin, chunk, combine); err == nil {
				err = g.halve(chunk, 1, workers, combine)
			}
			if err == nil {
				err = g.sendSegments(twin, chunk)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// halve is a reduce-scatter followed by an all-gather. Two partners each take
// half of part to reduce, finish that half with partners twice as far, and swap
// the results. One rank computes each element, so all get the same bits.
func (g *Group) halve(part []byte, distance, workers int, combine combiner) error {
	if distance == workers {
		return nil
	}
	width := g.collective.header.width
	middle := len(part) / width / 2 * width
	mine, theirs := part[:middle], part[middle:]
	partner := g.rank ^ distance
	if partner < g.rank {
		mine, theirs = theirs, mine
	}
	if err := g.exchange(partner, theirs, mine, combine); err != nil {
		return err
	}
	if err := g.halve(mine, 2*distance, workers, combine); err != nil {
		return err
	}
	return g.exchange(partner, mine, theirs, nil)
}

// exchange sends out while it receives in. The partners take turns, the lower
// first, which cannot deadlock even if every send waits for its receive. Sends
// that need not wait go ahead of their turn.
func (g *Group) exchange(partner int, out, in []byte, combine combiner) error {
	n := max(pieces(out, segmentSize), pieces(in, segmentSize))
	for i, sent := 0, 0; i < n; i++ {
		for ; sent < min(n, i+window); sent++ {
			ok, err := g.offer(partner, piece(out, sent, segmentSize), sent == i && g.rank < partner)
			if err != nil {
				return err
			}
			if !ok {
				break
			}
		}
		err := g.recvPart(partner, piece(in, i, segmentSize), combine)
		if err == nil && sent == i {
			err = g.send(partner, piece(out, i, segmentSize))
			sent++
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *Group) sendSegments(rank int, b []byte) error {
	for i := range pieces(b, segmentSize) {
		if err := g.send(rank, piece(b, i, segmentSize)); err != nil {
			return err
		}
	}
	return nil
}

func (g *Group) recvSegments(rank int, b []byte, combine combiner) error {
	for i := range pieces(b, segmentSize) {
		if err := g.recvPart(rank, piece(b, i, segmentSize), combine); err != nil {
			return err
		}
	}
	return nil
}
