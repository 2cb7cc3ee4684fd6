package handshake

import "net"

// MaxCallers lets the tests overfill a lobby.
const MaxCallers = maxCallers

// DialRaw connects to an address without a handshake.
func DialRaw(text string) (net.Conn, error) {
	addr, err := ParseAddress(text)
	if err != nil {
		return nil, err
	}
	if len(addr.hosts) > 0 {
		return net.Dial("tcp", addr.hosts[0])
	}
	return net.Dial("unix", addr.socket)
}
