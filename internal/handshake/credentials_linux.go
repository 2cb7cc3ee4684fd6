package handshake

import (
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/vaderipc/vader/internal/socklink"
)

func peerCredentials(conn *net.UnixConn) (c Credentials, err error) {
	err = socklink.Control(conn, func(fd int) error {
		cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil {
			c = Credentials{PID: int(cred.Pid), UID: int(cred.Uid), GID: int(cred.Gid)}
		}
		return os.NewSyscallError("getsockopt(SO_PEERCRED)", err)
	})
	return c, err
}

// ambiguous reports whether uid may stand for any user. In a user namespace
// the kernel shows every user without an id there as nobody.
func ambiguous(uid int) bool {
	const nobody = 65534
	if uid != nobody {
		return false
	}
	mapping, err := os.ReadFile("/proc/self/uid_map")
	return err == nil && !slices.Equal(strings.Fields(string(mapping)), []string{"0", "0", "4294967295"})
}
