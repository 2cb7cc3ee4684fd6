package socklink

const (
	minBuffer = 2 << 10
	maxBuffer = 256 << 10
)

// A buffer holds bytes that were read and not yet used. It starts small and
// grows while reads fill it, so that a quiet peer costs little.
type buffer struct {
	mem        []byte
	start, end int
	filled     bool // the last read took all the room
}

func (b *buffer) bytes() []byte { return b.mem[b.start:b.end] }
func (b *buffer) len() int      { return b.end - b.start }
func (b *buffer) drop(n int)    { b.start += n }

// room moves the unused bytes to the front and returns the space after them.
func (b *buffer) room() []byte {
	unused := b.bytes()
	if b.mem == nil || b.filled && len(b.mem) < maxBuffer {
		b.mem = make([]byte, min(max(4*len(b.mem), minBuffer), maxBuffer))
	}
	b.start, b.end, b.filled = 0, copy(b.mem, unused), false
	return b.mem[b.end:]
}

// add takes in n bytes that were read into the room.
func (b *buffer) add(n int) {
	b.end += n
	b.filled = b.end == len(b.mem)
}
