package socklink

import "errors"

// An inlet is the reading half of a rail.
type inlet struct {
	stream *Stream
	socket socket
	plain  buffer
	held   bool  // TLS may hold more than plain had room for
	err    error // why nothing more will come
}

// need reports whether n bytes are at hand, reading for them if not.
func (in *inlet) need(n int) bool {
	for in.plain.len() < n {
		if in.err != nil || !in.fill() {
			return false
		}
	}
	return true
}

// pending reports whether something has left the socket and awaits a reader.
func (in *inlet) pending() bool { return in.plain.len() > 0 || in.held || in.err != nil }

// fill reports whether it made progress.
func (in *inlet) fill() bool {
	if !in.stream.secure {
		return in.readInto(&in.plain)
	}
	if !in.held && !in.readInto(&in.stream.wire.in) {
		return false
	}
	in.decrypt()
	return true
}

func (in *inlet) readInto(b *buffer) bool {
	var n int
	n, in.err = in.socket.tryRead(b.room())
	b.add(n)
	return n > 0
}

// decrypt fills plain, or takes from TLS all that it has.
func (in *inlet) decrypt() {
	in.held = true
	for room := in.plain.room(); len(room) > 0; {
		n, err := in.stream.Read(room)
		in.plain.add(n)
		room = room[n:]
		if err != nil {
			in.held = false
			if !errors.Is(err, errDry) {
				in.err = err
			}
			return
		}
	}
}
