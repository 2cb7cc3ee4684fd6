package handshake

import (
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader/internal/socklink"
)

func peerCredentials(conn *net.UnixConn) (c Credentials, err error) {
	err = socklink.Control(conn, func(fd int) error {
		cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
		if err != nil {
			return os.NewSyscallError("getsockopt(LOCAL_PEERCRED)", err)
		}
		pid, _ := unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID) // 0 once the peer has exited
		c = Credentials{PID: pid, UID: int(cred.Uid), GID: int(cred.Groups[0])}
		return nil
	})
	return c, err
}

func ambiguous(int) bool { return false }
