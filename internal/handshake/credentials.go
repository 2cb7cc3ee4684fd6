package handshake

import (
	"net"
	"os"
)

// Credentials identify a process on this host, as its kernel reports them.
type Credentials struct{ PID, UID, GID int }

var unknown = Credentials{-1, -1, -1}

func (c Credentials) sameUser() bool { return c.UID == os.Geteuid() && !ambiguous(c.UID) }

// authorize applies the endpoint's rule to the process at the other end.
func (s *session) authorize(conn *net.UnixConn) (Credentials, error) {
	c, err := peerCredentials(conn)
	switch {
	case err != nil:
		return unknown, err
	case s.Authorize != nil:
		if err := s.Authorize(c); err != nil {
			return c, refuse(unauthorized, "the %s's Authorize refuses user %d: %w", s.role(), c.UID, err)
		}
	case ambiguous(c.UID):
		return c, refuse(unauthorized, "the peer's user has no id in the %s's user namespace; Config.Authorize can admit it", s.role())
	case !c.sameUser():
		return c, refuse(unauthorized, "the %s is user %d and its peer is user %d; Config.Authorize can admit other users", s.role(), os.Geteuid(), c.UID)
	}
	return c, nil
}
