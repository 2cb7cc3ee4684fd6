package handshake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// connectUnix waits out a full backlog, which a Unix socket reports at once.
func connectUnix(ctx context.Context, socket string) (*net.UnixConn, error) {
	for pause := 100 * time.Microsecond; ctx.Err() == nil; pause = min(2*pause, 20*time.Millisecond) {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: socket})
		if err == nil {
			return conn, nil
		}
		if !backlogFull(err) {
			return nil, dialError(ctx, err)
		}
		sleep(ctx, pause)
	}
	return nil, context.Cause(ctx)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// listenUnix binds a name or a path. With shared, any user may connect to the
// path, and Authorize decides.
func listenUnix(socket string, shared bool) (net.Listener, error) {
	addr := &net.UnixAddr{Net: "unix", Name: socket}
	if strings.HasPrefix(socket, "@") {
		return net.ListenUnix("unix", addr)
	}
	// Between its bind and its listen, another listener's socket looks stale.
	defer lockDirectory(filepath.Dir(socket))()
	if err := removeStale(addr); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", addr)
	if err != nil {
		return nil, err
	}
	mode := fs.FileMode(0o600)
	if shared {
		mode = 0o666
	}
	if err := os.Chmod(socket, mode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// removeStale removes a socket that a killed listener left, and nothing else.
func removeStale(addr *net.UnixAddr) error {
	info, err := os.Lstat(addr.Name)
	if err != nil {
		return nil // nothing is there, or bind will say what is wrong
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("the path is not a socket: %w", fs.ErrExist)
	}
	conn, err := net.DialUnix("unix", nil, addr)
	if err == nil {
		return conn.Close() // bind will find it in use
	}
	if nobodyListens(err) {
		return os.Remove(addr.Name)
	}
	return nil
}
