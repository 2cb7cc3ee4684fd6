package handshake

import (
	"errors"
	"fmt"
	"os"

	"github.com/vaderipc/vader/transport"
)

// ErrNoListener means that nobody listens on an address.
var ErrNoListener = errors.New("nobody is listening")

// A reason for a refusal indexes Refusals.
type reason uint8

const (
	malformed reason = iota
	otherVersion
	unauthorized
	unauthenticated
	tooManyPeers
	noDescriptors
	noTransport
	timedOut
	hungUp
)

// Refusals names each reason for which a connection is refused.
var Refusals = []string{
	malformed:       "malformed",
	otherVersion:    "version",
	unauthorized:    "unauthorized",
	unauthenticated: "authentication",
	tooManyPeers:    "max_peers",
	noDescriptors:   "descriptors",
	noTransport:     "no_transport",
	timedOut:        "timeout",
	hungUp:          "hung_up",
}

// A refusal ends a handshake.
type refusal struct {
	reason reason
	cause  error
	byPeer bool
}

func refuse(r reason, format string, args ...any) error {
	return &refusal{reason: r, cause: fmt.Errorf(format, args...)}
}

func (r *refusal) Error() string {
	if r.byPeer {
		return "refused by the other end: " + r.cause.Error()
	}
	return r.cause.Error()
}

func (r *refusal) Unwrap() error { return r.cause }

// Is matches the standard error that stands for the reason, at either end.
func (r *refusal) Is(target error) bool {
	switch r.reason {
	case malformed, otherVersion:
		return target == transport.ErrProtocol
	case unauthorized, unauthenticated:
		return target == os.ErrPermission
	case timedOut:
		return target == os.ErrDeadlineExceeded
	case hungUp:
		return target == transport.ErrPeerLost
	default:
		return false
	}
}

func (r *refusal) message() *message {
	m := newMessage(kindRefusal)
	m.Code, m.why = uint8(r.reason), r.cause.Error()
	return m
}

func (m *message) refusal() error {
	if int(m.Code) >= len(Refusals) {
		m.Code = uint8(malformed)
	}
	return &refusal{reason: reason(m.Code), cause: errors.New(m.why), byPeer: true}
}

// A setback is a reason to pass over a transport. Less one, it indexes Fallbacks.
type setback uint8

const (
	none setback = iota
	forbidden
	otherHost
	otherUser
	noSegment
	hookFailed
	railFailed
)

// Fallbacks names each reason for which a connection does without a better transport.
var Fallbacks = []string{
	forbidden - 1:  "forbidden",
	otherHost - 1:  "other_host",
	otherUser - 1:  "unauthorized",
	noSegment - 1:  "segment",
	hookFailed - 1: "hook",
	railFailed - 1: "link",
}

// A Fallback says why a transport was passed over. The zero value is no setback.
type Fallback struct {
	setback setback
	Detail  string
}

func fallBack(s setback, format string, args ...any) Fallback {
	return Fallback{setback: s, Detail: fmt.Sprintf(format, args...)}
}

// Reason returns one of Fallbacks.
func (f Fallback) Reason() string { return Fallbacks[f.setback-1] }

// Surprising reports whether f is a failure, rather than a choice or a distance.
func (f Fallback) Surprising() bool { return f.setback != forbidden && f.setback != otherHost }

func (f Fallback) failed() bool { return f.setback != none }

// in returns a message that reports f, or success.
func (f Fallback) in(k kind) *message {
	m := newMessage(k)
	m.Code, m.why = uint8(f.setback), f.Detail
	return m
}

func (m *message) fallback() Fallback {
	return Fallback{setback: min(setback(m.Code), railFailed), Detail: m.why}
}
