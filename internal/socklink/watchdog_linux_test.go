package socklink

import (
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestMutingSetsTheMarkWithoutAllocating(t *testing.T) {
	end, _ := socketPair(t)
	conn := end.(*net.TCPConn)
	w := newWatchdog(conn, time.Minute)
	for _, on := range []bool{true, false} {
		if n := testing.AllocsPerRun(10, func() { w.mute(on) }); n != 0 {
			t.Errorf("mute(%v) allocates %v times", on, n)
		}
		var mark int
		err := Control(conn, func(fd int) (err error) {
			mark, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT)
			return err
		})
		if err != nil || (mark > 1) != on {
			t.Errorf("after mute(%v) the mark is %d: %v", on, mark, err)
		}
	}
}
