package bench

// Link is what carries a variant's messages.
type Link uint8

// The links. The sockets are Go's own, for comparison.
const (
	Vader   Link = iota
	NetConn      // package netconn, over vader
	UnixSocket
	TCPSocket
	TLSSocket
)

// A Variant describes a contender written in Go. The zero Variant is vader
// with its default configuration.
type Variant struct {
	Name, Help string
	Link       Link
	Calls      Calls
	Transport  string // as vader.Config.Transports
	Mechanism  string // as vader.Config.SingleCopy
	Plaintext  bool
	NoFastbox  bool
	IdlePeers  int // connected beside the busy one
	QueuedTags int // messages left unreceived, each with a tag of its own
}

// Variants lists the contenders that can be asked for by name.
var Variants = []Variant{
	{Name: "vader", Help: "Send and Recv, with the default configuration"},
	{Name: "unix", Help: "a bare Unix socket", Link: UnixSocket},
	{Name: "tcp", Help: "a bare TCP connection", Link: TCPSocket},
	{Name: "tls", Help: "a bare TLS 1.3 connection", Link: TLSSocket},
	{Name: "vader-tcp", Help: "vader over TCP in plain text", Transport: "tcp", Plaintext: true},
	{Name: "vader-tls", Help: "vader over TCP with a secret", Transport: "tcp"},
	{Name: "netconn", Help: "a net.Conn over vader", Link: NetConn},
	{Name: "no-fastbox", Help: "fastboxes off", NoFastbox: true},
	{Name: "xpmem", Help: "XPMEM as the only mechanism", Mechanism: "xpmem"},
	{Name: "cma", Help: "CMA as the only mechanism", Mechanism: "cma"},
	{Name: "emulated", Help: "emulation as the only mechanism", Mechanism: "emulated"},
	{Name: "loan", Help: "zero copy: Loan, SendBuffer and RecvBuffer", Calls: Loan},
	{Name: "sendvec", Help: "SendVec of a header and a body", Calls: SendVec},
	{Name: "trysend", Help: "TrySend, then Send if it would block", Calls: TrySend},
	{Name: "tryrecv", Help: "TryRecv in a loop", Calls: TryRecv},
	{Name: "recvbuffer", Help: "Peer.RecvBuffer", Calls: RecvBuffer},
	{Name: "any-recv", Help: "Endpoint.Recv", Calls: EndpointRecv},
	{Name: "any-recvbuffer", Help: "Endpoint.RecvBuffer", Calls: EndpointRecvBuffer},
	{Name: "idle-peers", Help: "Endpoint.Recv, with 1,000 idle peers at each end", Calls: EndpointRecv, IdlePeers: 1000},
	{Name: "queued-tags", Help: "10,000 messages of other tags queued at each end", QueuedTags: 10_000},
}

// FindVariant returns the variant with the given name.
func FindVariant(name string) (Variant, error) {
	return find("contender", name, Variants, func(v Variant) string { return v.Name })
}

// Supports reports whether the variant can run the cell.
func (v Variant) Supports(cell Cell) bool {
	workload, err := FindWorkload(cell.Workload)
	if err != nil {
		return false
	}
	switch workload.Needs {
	case AnyChannel:
		return cell.Size > 0 || v.Link == Vader // a byte stream has no empty message
	case AnyNetwork:
		return v.Calls == SendAndRecv
	default:
		return v.Calls == SendAndRecv && v.Link == Vader
	}
}
