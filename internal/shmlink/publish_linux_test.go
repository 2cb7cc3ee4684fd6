package shmlink

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader/internal/fault"
	"github.com/vaderipc/vader/transport"
)

// A payload that cannot be read stops a writer in mid-copy, as SIGKILL might,
// with no race to win.
func TestInterruptedWritePublishesNothing(t *testing.T) {
	unreadable := must(unix.Mmap(-1, 0, 8<<10, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	t.Cleanup(func() { _ = unix.Munmap(unreadable) })
	const kind = 1
	for name, write := range map[string]func(*Link){
		"short way":     func(l *Link) { l.WriteInline(kind, 0, unreadable[:8]) },
		"several lines": func(l *Link) { l.WriteInline(kind, 0, unreadable[:500]) },
		"in parts":      func(l *Link) { l.Write(kind, 0, []byte{1}, [][]byte{unreadable[:500]}) },
		"fragment":      func(l *Link) { l.Write(kind, 0, unreadable, nil) },
	} {
		ends := newPair(t)
		for ends[0].Write(kind, 0, nil, nil) != transport.InFastbox {
			continue
		}
		for ends[1].Peek(transport.Messages) != nil {
			ends[1].Consume()
		}
		if fault.Catch(func() { write(ends[0]) }) == nil {
			t.Errorf("%s: the payload was not read", name)
		}
		if p := ends[1].Peek(transport.Messages); p != nil {
			t.Errorf("%s: %d bytes were published before they were written", name, len(p.Data))
		}
	}
}
