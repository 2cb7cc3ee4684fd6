package ring

import "sync/atomic"

// A Consumer reads records. It is not safe for concurrent use, but a copy may
// read ahead of the original if it never publishes.
type Consumer struct {
	Area
	cursor    *atomic.Uint32
	read      uint32
	published uint32
	corrupt   bool
}

// NewConsumer returns the reading end of what [NewProducer] made.
func NewConsumer(area Area, cursor *atomic.Uint32, start uint32) Consumer {
	return Consumer{Area: area, cursor: cursor, read: start, published: start}
}

// Empty reports whether Peek would find nothing at all.
func (c *Consumer) Empty() bool { return atomic.LoadUint64(&c.prefixAt(c.read).header) == 0 }

// Peek returns the oldest record, valid until it is consumed and published.
// Without one, Err tells an empty ring from a corrupt one.
func (c *Consumer) Peek() (payload []byte, meta uint32, word uint64, ok bool) {
	record := c.prefixAt(c.read)
	header := atomic.LoadUint64(&record.header) // pairs with the store in Write
	if header == 0 {
		return nil, 0, 0, false
	}
	size := int(header & sizeMask)
	if uint32(header)&^sizeMask != stamp(c.read) || size > c.maxPayload {
		c.corrupt = true
		return nil, 0, 0, false
	}
	return c.payloadAt(c.read, size), uint32(header >> 32), record.word, true
}

// Consume steps past the oldest record, whose payload has this size. It reports
// whether Publish is due, which keeps room for any record in a drained ring.
func (c *Consumer) Consume(size int) (publish bool) {
	c.read += span(size)
	return c.read-c.published >= min(c.capacity/8, maxUnpublished)
}

// maxUnpublished bounds what the producer cannot give back in a drained ring.
const maxUnpublished = 16 << 10

// Publish returns the consumed records' room to the producer. It is a full fence.
func (c *Consumer) Publish() {
	c.published = c.read
	c.cursor.Swap(c.read) // pairs with the load in Consumed
}

// Err returns [ErrCorrupt] once Peek has met an impossible header.
func (c *Consumer) Err() error {
	if c.corrupt {
		return ErrCorrupt
	}
	return nil
}

// Move continues in the area to which the producer moved.
func (c *Consumer) Move(area Area) { c.Area = area }
