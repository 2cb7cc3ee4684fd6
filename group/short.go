package group

import "slices"

// shortVector is the most bytes that travel with a header.
//
// Every collective opens on the wide tree, whatever its length, with a header
// and the vector if that is short. So ranks that disagree on the length still
// wait for the same messages, and one of them sees the difference.
const shortVector = 8 << 10

func (g *Group) broadcast(values []byte) error {
	msg, short := g.opening(values)
	if err := g.spread(msg); err != nil {
		return err
	}
	if !short {
		return g.broadcastLong(values)
	}
	if g.rank != g.collective.header.root {
		copy(values, msg[headerSize:])
	}
	return nil
}

func (g *Group) reduce(values []byte, combine combiner) error {
	msg, short := g.opening(values)
	if err := g.collect(msg, combine); err != nil {
		return err
	}
	if !short {
		return g.reduceLong(values, combine)
	}
	if g.rank == g.collective.header.root {
		copy(values, msg[headerSize:])
	}
	return nil
}

func (g *Group) allReduce(values []byte, combine combiner) error {
	msg, short := g.opening(values)
	var err error
	if g.size == 2 {
		msg, err = g.swap(msg, combine)
	} else if err = g.collect(msg, combine); err == nil && short {
		err = g.spread(msg)
	}
	if err != nil {
		return err
	}
	if !short {
		return g.allReduceLong(values, combine)
	}
	copy(values, msg[headerSize:])
	return nil
}

// opening returns the running collective's header, with the values if they are short.
func (g *Group) opening(values []byte) (msg []byte, short bool) {
	msg = recast[byte](g.collective.out[:])
	copy(msg, g.collective.head[:])
	if len(values) > shortVector {
		return msg[:headerSize], false
	}
	return msg[:headerSize+copy(msg[headerSize:], values)], true
}

// collect combines the children's openings into msg and sends it to the parent.
func (g *Group) collect(msg []byte, combine combiner) error {
	at := g.widePlace(g.collective.header.root)
	in := recast[byte](g.collective.in[:])[:len(msg)]
	for _, child := range at.children {
		if err := g.recvOpening(child, in); err != nil {
			return err
		}
		combineOpenings(msg, in, combine)
	}
	if at.parent == noRank {
		return nil
	}
	return g.send(at.parent, msg)
}

// spread replaces msg with the root's and passes it on.
func (g *Group) spread(msg []byte) error {
	at := g.widePlace(g.collective.header.root)
	if at.parent != noRank {
		if err := g.recvOpening(at.parent, msg); err != nil {
			return err
		}
	}
	return g.sendDown(at, msg)
}

// sendDown sends msg to the children, to those with the most to pass on first.
func (g *Group) sendDown(at *place, msg []byte) error {
	for _, child := range slices.Backward(at.children) {
		if err := g.send(child, msg); err != nil {
			return err
		}
	}
	return nil
}

// swap does for two ranks, in one hop, what collect and spread do in two.
func (g *Group) swap(msg []byte, combine combiner) ([]byte, error) {
	other := 1 - g.rank
	in := recast[byte](g.collective.in[:])[:len(msg)]
	sent, err := g.offer(other, msg, g.rank == 0)
	if err == nil {
		err = g.recvOpening(other, in)
	}
	if err == nil && !sent {
		err = g.send(other, msg)
	}
	if err != nil {
		return nil, err
	}
	if g.rank == 1 {
		msg, in = in, msg // the same operands in the same order on both ranks
	}
	combineOpenings(msg, in, combine)
	return msg, nil
}

func combineOpenings(acc, in []byte, combine combiner) {
	if len(acc) > headerSize {
		combine(acc[headerSize:], in[headerSize:])
	}
}
