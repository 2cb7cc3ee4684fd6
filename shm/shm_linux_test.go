package shm

import (
	"bytes"
	"errors"
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader/internal/testenv"
)

func create(t *testing.T, size int, access Access) (*Segment, *os.File) {
	t.Helper()
	segment, file, err := Create("test", size, access)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = segment.Close(), file.Close() })
	return segment, file
}

func socketPair(t *testing.T) (ends [2]*net.UnixConn) {
	t.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket")
		conn, err := net.FileConn(file)
		if err = errors.Join(err, file.Close()); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		ends[i] = conn.(*net.UnixConn)
	}
	return ends
}

func TestPassedSegmentIsSharedBothWays(t *testing.T) {
	mine, file := create(t, 8192, ReadWrite)
	ends := socketPair(t)
	if err := Send(ends[0], []byte("hi"), file); err != nil {
		t.Fatal(err)
	}
	data := make([]byte, 8)
	n, received, err := Receive(ends[1], data)
	if err != nil || string(data[:n]) != "hi" || received == nil {
		t.Fatalf("Receive = %q, %v, %v", data[:n], received, err)
	}
	theirs, err := Map(received, 8192, ReadWrite)
	if err = errors.Join(err, received.Close()); err != nil {
		t.Fatal(err)
	}
	mine.Bytes()[0], theirs.Bytes()[8191] = 1, 2
	if theirs.Bytes()[0] != 1 || mine.Bytes()[8191] != 2 {
		t.Error("the two mappings differ")
	}
	if err := errors.Join(theirs.Close(), theirs.Close()); err != nil {
		t.Error(err)
	}
}

func TestFilesThatCouldFaultAreRefused(t *testing.T) {
	_, short := create(t, 4096, ReadWrite)
	unsealed, err := newMemoryFile("test", 8192)
	if err != nil {
		t.Fatal(err)
	}
	defer unsealed.Close()
	plain, err := os.Create(t.TempDir() + "/plain")
	if err != nil {
		t.Fatal(err)
	}
	defer plain.Close()
	if err := plain.Truncate(8192); err != nil {
		t.Fatal(err)
	}
	for name, file := range map[string]*os.File{"short": short, "unsealed": unsealed, "plain": plain} {
		if _, err := Map(file, 4097, ReadWrite); !errors.Is(err, ErrUnsafe) {
			t.Errorf("%s file: %v", name, err)
		}
	}
}

func TestSealsHold(t *testing.T) {
	owner, file := create(t, 4096, ReadOnly)
	if file.Truncate(0) == nil || file.Truncate(8192) == nil {
		t.Error("the size changed")
	}
	if _, err := Map(file, 4096, ReadWrite); err == nil {
		t.Error("a read-only segment was mapped for writing")
	}
	reader, err := Map(file, 4096, ReadOnly)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	if owner.Bytes()[7] = 7; reader.Bytes()[7] != 7 {
		t.Error("the owner's write is not seen")
	}
}

func TestDiscardZeroesWholePagesOnly(t *testing.T) {
	testenv.SkipIfEmulated(t, "MADV_REMOVE")
	page := os.Getpagesize()
	segment, _ := create(t, 3*page, ReadWrite)
	mem, ones := segment.Bytes(), bytes.Repeat([]byte{1}, page)
	copy(mem, bytes.Repeat(ones, 3))
	if err := errors.Join(Discard(nil), Discard(mem[1:3*page-1])); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(mem, bytes.Join([][]byte{ones, ones}, make([]byte, page))) {
		t.Error("want the middle page zeroed and the others kept")
	}
}
