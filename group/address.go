package group

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/vaderipc/vader"
)

const scheme = "tcp://"

// A member says how to reach a rank.
type member struct {
	Host    string    // the same for ranks that can reach each other's Local addresses
	Local   addresses `json:",omitzero"`
	TCP     addresses `json:",omitzero"` // an empty host in them stands for rank 0's
	Crowded bool      `json:",omitzero"` // its host has more ranks than CPUs for them
}

// addresses are those of a rank's two endpoints.
type addresses struct{ Data, Control string }

// at returns TCP addresses with their host replaced.
func (a addresses) at(host string) addresses {
	move := func(address string) string {
		_, port, _ := net.SplitHostPort(strings.TrimPrefix(address, scheme))
		return tcpAddress(host, port)
	}
	return addresses{move(a.Data), move(a.Control)}
}

func tcpAddress(host, port string) string { return scheme + net.JoinHostPort(host, port) }

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(strings.TrimPrefix(address, scheme))
	return host
}

// route returns the best addresses of a rank from here.
func (g *Group) route(rank int) addresses {
	to := g.members[rank]
	switch {
	case to.TCP == addresses{} || to.Host == g.members[g.rank].Host:
		return to.Local
	case hostOf(to.TCP.Data) == "":
		return to.TCP.at(g.rootHost)
	}
	return to.TCP
}

// literalOnly returns host if it is an IP address, and else "", for all
// addresses: on its own host a name may mean loopback, or not resolve yet.
func literalOnly(host string) string {
	if _, err := netip.ParseAddr(host); err != nil {
		return ""
	}
	return host
}

// reachableHost returns this host's address on the way to rank 0.
func reachableHost(root *vader.Peer, rootHost string) string {
	host := hostOf(root.Info().LocalAddr)
	if net.ParseIP(host).IsLoopback() {
		return literalOnly(rootHost) // this is rank 0's host
	}
	return host
}

// interfaceHosts returns the addresses at which other hosts may reach this one, IPv4 first.
func interfaceHosts() ([]string, error) {
	addrs, err := net.InterfaceAddrs()
	var v4, v6 []string
	for _, addr := range addrs {
		switch n, ok := addr.(*net.IPNet); {
		case !ok || !n.IP.IsGlobalUnicast():
		case n.IP.To4() != nil:
			v4 = append(v4, n.IP.String())
		default:
			v6 = append(v6, n.IP.String())
		}
	}
	if len(v4)+len(v6) == 0 {
		return []string{"127.0.0.1"}, err
	}
	return slices.Concat(v4, v6), err
}

// listMembers returns the members in the hellos, and marks those on crowded hosts.
func listMembers(hellos []*hello) []member {
	type cpu struct {
		host   string
		number int
	}
	seen := map[cpu]bool{}
	spare := map[string]int{} // CPUs less ranks, by host
	for _, h := range hellos {
		spare[h.Member.Host]--
		for _, number := range h.CPUs {
			if c := (cpu{h.Member.Host, number}); !seen[c] {
				seen[c] = true
				spare[c.host]++
			}
		}
	}
	members := make([]member, len(hellos))
	for rank, h := range hellos {
		members[rank] = h.Member
		members[rank].Crowded = len(h.CPUs) > 0 && spare[h.Member.Host] < 0
	}
	return members
}
