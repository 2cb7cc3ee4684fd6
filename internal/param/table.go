package param

import (
	"math"
	"strconv"
	"time"
)

const (
	kiB = 1 << 10
	miB = 1 << 20
	giB = 1 << 30

	// largest bounds the sizes that only memory limits: 1 TiB, or what an int holds.
	largest = min(1<<40, math.MaxInt)
	// defaultMaxMessage is 4 GiB in a 64-bit process and 1 GiB in a 32-bit one.
	defaultMaxMessage = giB << (strconv.IntSize / 64 * 2)
	// defaultLoanLimit is 256 MiB, or 16 MiB where a few peers' arenas would take all the addresses.
	defaultLoanLimit = 16 * miB << (strconv.IntSize / 64 * 4)
)

// The parameters. Each numeric one gives its default, least and greatest value.
var (
	Transports = selection("shm", "unix", "tcp").
			describe("Transports", "VADER_TRANSPORTS", "Transports that may carry messages")
	SingleCopy = selection("mapped", "xpmem", "cma", "emulated").
			describe("SingleCopy", "VADER_SINGLE_COPY", "Mechanisms that may reach a peer's memory")

	EagerLimit = size(64*kiB, 1, miB).
			describe("EagerLimit", "VADER_EAGER_LIMIT", "Largest message that is sent without waiting for its receive")
	FragSize = size(32*kiB, kiB, miB).
			describe("FragSize", "VADER_FRAG_SIZE", "Size of the fragments of a large message, put or get")
	PipelineDepth = count(32, 2, 256).
			describe("PipelineDepth", "VADER_PIPELINE_DEPTH", "Fragments in flight to one peer")
	FboxSize = powerOfTwo(size(256*kiB, 4*kiB, 16*miB)).
			describe("FboxSize", "VADER_FBOX_SIZE", "Size of a fastbox, the ring that a busy peer is promoted to")
	FboxThreshold = count(16, 1, 1_000_000).
			describe("FboxThreshold", "VADER_FBOX_THRESHOLD", "Sends to a peer before it gets a fastbox")
	FboxMax = orOff(count(32, 1, 1_000_000)).
		describe("FboxMax", "VADER_FBOX_MAX", "Peers that may hold a fastbox at once")

	MaxPeers = count(4096, 1, 1_000_000).
			describe("MaxPeers", "VADER_MAX_PEERS", "Peers of one endpoint")
	MaxPending = count(1024, 1, 1_000_000).
			describe("MaxPending", "VADER_MAX_PENDING", "Sends that one peer may have waiting for their receives")
	MaxMessage = size(defaultMaxMessage, 1, largest).
			describe("MaxMessage", "VADER_MAX_MESSAGE", "Largest message that a peer may send")
	MaxUnreceived = size(4*miB, 4*kiB, giB).
			describe("MaxUnreceived", "VADER_MAX_UNRECEIVED", "Memory for one peer's unreceived messages; at least twice EagerLimit")
	LoanLimit = orOff(size(defaultLoanLimit, 4*kiB, giB)).
			describe("LoanLimit", "VADER_LOAN_LIMIT", "Shared memory for the loans to one peer")

	Spin = orOff(duration(100*time.Microsecond, time.Microsecond, time.Second)).
		describe("Spin", "VADER_SPIN", "How long a wait polls before it sleeps")
	CloseTimeout = duration(5*time.Second, time.Millisecond, time.Hour).
			describe("CloseTimeout", "VADER_CLOSE_TIMEOUT", "Longest that Close waits for a peer")
	HandshakeTimeout = duration(5*time.Second, time.Millisecond, time.Hour).
				describe("HandshakeTimeout", "VADER_HANDSHAKE_TIMEOUT", "Time in which a new connection must finish its handshake")
	PeerTimeout = duration(30*time.Second, time.Second, time.Hour).
			describe("PeerTimeout", "VADER_PEER_TIMEOUT", "Time after which an unreachable TCP host counts as lost")

	Secret = secret(16).
		describe("Secret", "VADER_SECRET", "Shared secret that authenticates and encrypts TCP")
	Plaintext = boolean().
			describe("Plaintext", "VADER_PLAINTEXT", "Allow TCP without encryption")
)
