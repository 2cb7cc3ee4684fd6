package vader

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/vaderipc/vader/internal/p2p"
	"github.com/vaderipc/vader/internal/param"
	"github.com/vaderipc/vader/transport"
)

// Off turns off [Config.FboxMax], [Config.LoanLimit] or [Config.Spin].
const Off = param.Off

// Config holds an endpoint's parameters. The zero Config is fast and safe.
//
// A field left at zero takes its value from the environment (EagerLimit from
// VADER_EAGER_LIMIT, and so on), or else its default. Sizes are in bytes.
// docs/configuration.md gives the ranges.
type Config struct {
	// Transports selects among "shm", "unix", "tcp" and the names of Hooks:
	// "shm,tcp" allows only those, "^tcp" all others. The default is all.
	Transports string
	// SingleCopy selects likewise among the ways to reach a peer's memory:
	// "mapped", "xpmem", "cma" and "emulated".
	SingleCopy string

	// EagerLimit is the largest message that is sent without waiting for its
	// receive. The default is 64 KiB.
	EagerLimit int
	// FragSize is the size of the fragments of a large message, put or get.
	// The default is 32 KiB.
	FragSize int
	// PipelineDepth is the number of fragments in flight to one peer.
	// The default is 32.
	PipelineDepth int
	// FboxSize is the size of a fastbox, the ring that a busy peer is promoted
	// to. It is a power of two; the default is 256 KiB.
	FboxSize int
	// FboxThreshold is the number of sends to a peer before it gets a fastbox.
	// The default is 16.
	FboxThreshold int
	// FboxMax is the number of peers that may hold a fastbox at once, or [Off].
	// The default is 32.
	FboxMax int

	// MaxPeers limits the endpoint's peers. The default is 4096.
	MaxPeers int
	// MaxPending limits the sends that one peer may have waiting for their
	// receives. The default is 1024.
	MaxPending int
	// MaxMessage is the largest message that a peer may send. The default is
	// 4 GiB, or 1 GiB in a 32-bit process.
	MaxMessage int
	// MaxUnreceived limits the memory for one peer's unreceived messages. It is
	// at least twice EagerLimit; the default is 4 MiB.
	MaxUnreceived int
	// LoanLimit limits the shared memory for the loans to one peer, or is [Off].
	// The default is 256 MiB, or 16 MiB in a 32-bit process.
	LoanLimit int

	// Spin is how long a wait polls before it sleeps, or [Off]. A wait for a busy
	// peer may poll eight times as long, up to 800 µs, for at most 4% of one CPU.
	// The default is 100 µs.
	Spin time.Duration
	// CloseTimeout is the longest that Close waits for a peer. The default is 5 s.
	CloseTimeout time.Duration
	// HandshakeTimeout is the time in which a new connection must finish its
	// handshake. The default is 5 s.
	HandshakeTimeout time.Duration
	// PeerTimeout is the time after which an unreachable TCP host counts as
	// lost. The default is 30 s.
	PeerTimeout time.Duration

	// Secret authenticates and encrypts TCP between ends that share it. It has
	// 16 bytes or more.
	Secret string
	// TLS authenticates and encrypts TCP with certificates.
	TLS *tls.Config
	// Plaintext allows TCP without encryption.
	Plaintext bool
	// Authorize decides whether a process on this host may be a peer, and
	// refuses it with an error. If nil, only the same user may.
	Authorize func(Credentials) error

	// Hooks are further transports, to which a connection may be upgraded.
	Hooks []transport.Hook
	// Logger takes the warnings. If nil, they go to [slog.Default].
	Logger *slog.Logger
}

// resolve applies the environment and the defaults, and checks the result.
// In the result zero means off, so it must not be resolved again.
func (c Config) resolve() (Config, error) {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	param.WarnUnknown(c.Logger)
	if slices.Contains(c.Hooks, nil) {
		return Config{}, errors.New("vader: Config.Hooks holds a nil hook")
	}
	err := errors.Join(
		c.transportParam().Resolve(&c.Transports),
		param.SingleCopy.Resolve(&c.SingleCopy),
		param.EagerLimit.Resolve(&c.EagerLimit),
		param.FragSize.Resolve(&c.FragSize),
		param.PipelineDepth.Resolve(&c.PipelineDepth),
		param.FboxSize.Resolve(&c.FboxSize),
		param.FboxThreshold.Resolve(&c.FboxThreshold),
		param.FboxMax.Resolve(&c.FboxMax),
		param.MaxPeers.Resolve(&c.MaxPeers),
		param.MaxPending.Resolve(&c.MaxPending),
		param.MaxMessage.Resolve(&c.MaxMessage),
		param.MaxUnreceived.Resolve(&c.MaxUnreceived),
		param.LoanLimit.Resolve(&c.LoanLimit),
		param.Spin.Resolve(&c.Spin),
		param.CloseTimeout.Resolve(&c.CloseTimeout),
		param.HandshakeTimeout.Resolve(&c.HandshakeTimeout),
		param.PeerTimeout.Resolve(&c.PeerTimeout),
		param.Secret.Resolve(&c.Secret),
		param.Plaintext.Resolve(&c.Plaintext),
	)
	if err != nil {
		return Config{}, err
	}
	if c.MaxUnreceived < 2*c.EagerLimit {
		return Config{}, fmt.Errorf("vader: MaxUnreceived (%s) is %s: want at least twice EagerLimit (%s), which is %s",
			param.MaxUnreceived.Variable, param.FormatSize(c.MaxUnreceived),
			param.EagerLimit.Variable, param.FormatSize(c.EagerLimit))
	}
	return c, nil
}

// transportParam returns the Transports parameter, with the hooks' names known.
func (c Config) transportParam() param.Choice {
	hooks := make([]string, len(c.Hooks))
	for i, hook := range c.Hooks {
		hooks[i] = hook.Name()
	}
	return param.Transports.With(hooks...)
}

func (c Config) limits() p2p.Limits {
	return p2p.Limits{MaxMessage: int64(c.MaxMessage), MaxUnreceived: int64(c.MaxUnreceived), MaxPending: c.MaxPending}
}

func (c Config) protocolOptions() p2p.Options {
	return p2p.Options{
		Limits:       c.limits(),
		EagerLimit:   c.EagerLimit,
		FragSize:     c.FragSize,
		LoanLimit:    c.LoanLimit,
		MaxEndings:   c.MaxPeers,
		Spin:         c.Spin,
		CloseTimeout: c.CloseTimeout,
	}
}
