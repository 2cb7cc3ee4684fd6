package handshake

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"unicode"

	"github.com/vaderipc/vader/internal/socklink"
)

const (
	tcpScheme = "tcp://"
	maxName   = 80
	maxPath   = 103 // the least among the systems, macOS's
)

// An Address is a checked name, path or list of TCP addresses.
type Address struct {
	text   string
	socket string   // of a name or a path
	hosts  []string // host:port, for TCP
}

// ParseAddress reads "orders", "/run/app/orders.sock" or "tcp://host:port,host:port".
func ParseAddress(text string) (Address, error) {
	switch scheme, _, hasScheme := strings.Cut(text, "://"); {
	case text == "":
		return Address{}, errors.New("the address is empty")
	case strings.ContainsFunc(text, unicode.IsControl):
		return Address{}, errors.New("the address holds a control character")
	case hasScheme && strings.EqualFold(strings.TrimSpace(scheme), TCP):
		return parseTCP(text)
	case hasScheme:
		return Address{}, fmt.Errorf("unknown scheme %q: want a name, a path or tcp://host:port", scheme)
	case strings.ContainsAny(text, "/"+string(filepath.Separator)):
		return parsePath(text)
	case looksLikeHostPort(text):
		return Address{}, fmt.Errorf("it looks like a TCP address: write %s%s", tcpScheme, text)
	case len(text) > maxName:
		return Address{}, fmt.Errorf("the name has %d bytes: want at most %d", len(text), maxName)
	}
	return Address{text: text, socket: socketOfName(text)}, nil
}

func looksLikeHostPort(text string) bool {
	host, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return false
	}
	return host == "" || host == "localhost" || strings.ContainsAny(host, ".:")
}

// socketOfName gives each user names of their own. Only Linux has abstract
// sockets; elsewhere the temporary directory is the user's.
func socketOfName(name string) string {
	if runtime.GOOS == "linux" {
		return "@vader/" + strconv.Itoa(os.Geteuid()) + "/" + name
	}
	return filepath.Join(os.TempDir(), "vader-"+name)
}

// parsePath prefers the absolute path, which stays good in another directory.
func parsePath(path string) (Address, error) {
	limit := maxPath
	if runtime.GOOS == "linux" {
		limit = 107
	}
	if absolute, err := filepath.Abs(path); err == nil && !filepath.IsAbs(path) && len(absolute) <= limit {
		path = absolute
	} else if path[0] == '@' {
		path = "./" + path
	}
	if len(path) > limit {
		return Address{}, fmt.Errorf("the path has %d bytes, and a socket's may have %d", len(path), limit)
	}
	return Address{text: path, socket: path}, nil
}

func parseTCP(text string) (Address, error) {
	addr := Address{text: text}
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if len(item) >= len(tcpScheme) && strings.EqualFold(item[:len(tcpScheme)], tcpScheme) {
			item = item[len(tcpScheme):]
		}
		_, port, err := net.SplitHostPort(item)
		if err != nil {
			return Address{}, fmt.Errorf("want tcp://host:port, with an IPv6 host in brackets: %w", err)
		}
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return Address{}, fmt.Errorf("the port %q is not a number from 0 to 65535", port)
		}
		addr.hosts = append(addr.hosts, item)
	}
	if len(addr.hosts) > socklink.MaxRails {
		return Address{}, fmt.Errorf("it lists %d addresses: want at most %d", len(addr.hosts), socklink.MaxRails)
	}
	return addr, nil
}
