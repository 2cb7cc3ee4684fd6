package handshake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/vaderipc/vader/transport"
)

const maxHooks = 16 // the bits of terms.Willing

var hookName = regexp.MustCompile(`^[a-z0-9_]{1,32}$`)

// A hookSet holds an endpoint's hooks, sorted by their probes.
type hookSet struct {
	usable []transport.Hook
	names  string     // of usable, with commas
	absent []Fallback // asked for by name, and unusable
}

func (h *Host) probeHooks() error {
	if len(h.Hooks) > maxHooks {
		return fmt.Errorf("vader: Config.Hooks has %d hooks: want at most %d", len(h.Hooks), maxHooks)
	}
	taken := []string{SharedMemory, Unix, TCP, "all"}
	for _, hook := range h.Hooks {
		if name := hook.Name(); !hookName.MatchString(name) || slices.Contains(taken, name) {
			return fmt.Errorf("vader: hook name %q is taken, or is not 1 to 32 of a-z, 0-9 and _", name)
		}
		taken = append(taken, hook.Name())
	}
	var names []string
	for _, hook := range h.Hooks {
		if err := hook.Probe(); err == nil {
			h.hooks.usable, names = append(h.hooks.usable, hook), append(names, hook.Name())
		} else if h.Transports.Names(hook.Name()) {
			h.hooks.absent = append(h.hooks.absent, fallBack(hookFailed, "%s: %v", hook.Name(), err))
		}
	}
	h.hooks.names = strings.Join(names, ",")
	allowed := slices.ContainsFunc(append(names, SharedMemory, Unix, TCP), h.Transports.Allows)
	if !allowed && len(h.hooks.absent) > 0 {
		return errors.Join(fmt.Errorf("vader: no transport in Transports (VADER_TRANSPORTS) works: %s", h.hooks.absent[0].Detail), h.Close())
	}
	return nil
}

// Close tells the hooks that the endpoint has closed its last link.
func (h *Host) Close() error {
	var errs []error
	for _, hook := range h.hooks.usable {
		if closer, ok := hook.(io.Closer); ok {
			errs = append(errs, closer.Close())
		}
	}
	return errors.Join(errs...)
}

func parseHookNames(text string) ([]string, error) {
	if text == "" {
		return nil, nil
	}
	names := strings.Split(text, ",")
	if len(names) > maxHooks || slices.ContainsFunc(names, func(name string) bool { return !hookName.MatchString(name) }) {
		return nil, errors.New("the list of hooks is malformed")
	}
	return names, nil
}

func (s *session) route(hook transport.Hook) transport.Route {
	return transport.Route{
		Dialer:    s.dialer,
		SameHost:  s.result.SameHost,
		Encrypted: s.stream != nil && s.stream.Encrypted(),
		Named:     s.Transports.Names(hook.Name()),
		Logger:    s.Logger,
	}
}

// willingHooks returns a bit for each hook that accepts the route.
func (s *session) willingHooks() (willing uint16) {
	for _, absent := range s.hooks.absent {
		s.note(absent)
	}
	s.declined = make([]error, len(s.hooks.usable))
	for i, hook := range s.hooks.usable {
		route := s.route(hook)
		s.declined[i] = errLeftOut
		if s.Transports.Allows(hook.Name()) {
			s.declined[i] = hook.Accepts(route)
		}
		if s.declined[i] == nil {
			willing |= 1 << i
		} else if route.Named {
			s.noteDeclined(i)
		}
	}
	return willing
}

var errLeftOut = errors.New("its Transports (VADER_TRANSPORTS) leaves it out")

// noteDeclined records why this end does not use one of its hooks.
func (s *session) noteDeclined(i int) {
	s.note(fallBack(hookFailed, "%s: the %s declines it: %v", s.hooks.usable[i].Name(), s.role(), s.declined[i]))
}

func (s *session) noteLacking(name, role string) {
	s.note(fallBack(hookFailed, "%s: the %s lacks this hook", name, role))
}

// peerIndex returns the hook's place in the peer's list, and whether the peer is willing.
func (s *session) peerIndex(hook transport.Hook) (int, bool) {
	i := slices.Index(s.result.Hooks, hook.Name())
	return i, i >= 0 && s.peer.Willing>>i&1 != 0
}

// noteMissedHooks records the hooks that only this end would use. A hook that
// connected makes every note moot.
func (s *session) noteMissedHooks() {
	if s.carrier.Carrier != nil {
		s.result.Fallbacks = nil
		return
	}
	for i, hook := range s.hooks.usable {
		switch theirs, willing := s.peerIndex(hook); {
		case willing || s.declined[i] != nil:
		case theirs < 0:
			s.noteLacking(hook.Name(), roleName(!s.dialer))
		default:
			s.note(fallBack(hookFailed, "%s: the %s declines it", hook.Name(), roleName(!s.dialer)))
		}
	}
}

// noteDeclinedHooks records the hooks that only the peer would use, to tell it so.
func (s *session) noteDeclinedHooks() {
	for theirs, name := range s.result.Hooks {
		own := slices.IndexFunc(s.hooks.usable, func(hook transport.Hook) bool { return hook.Name() == name })
		switch {
		case s.peer.Willing>>theirs&1 == 0:
		case own < 0:
			s.noteLacking(name, s.role())
		case s.declined[own] != nil:
			s.noteDeclined(own)
		}
	}
}

// offerHooks tries, in the listener's order, the hooks that both ends accept.
func (s *session) offerHooks() error {
	for i, hook := range s.hooks.usable {
		if theirs, willing := s.peerIndex(hook); willing && s.declined[i] == nil {
			if err := s.offer(hook, theirs); err != nil || s.carrier.Carrier != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) offer(hook transport.Hook, theirs int) error {
	u := s.prepare(hook)
	defer u.abort()
	offer := u.outcome.in(kindOffer)
	offer.Index, offer.text = uint8(theirs), u.address
	if err := s.send(offer); err != nil || u.outcome.failed() {
		s.note(u.outcome)
		return err
	}
	reply, err := s.expect(kindAddress)
	if err != nil {
		return err
	}
	if outcome := reply.fallback(); outcome.failed() {
		s.note(outcome)
		return nil
	}
	return u.connect(reply.text)
}

func (s *session) takeOffer(offer *message) error {
	if s.own.Willing>>offer.Index&1 == 0 || s.carrier.Carrier != nil {
		return refuse(malformed, "the listener offers a hook that was not asked for")
	}
	if outcome := offer.fallback(); outcome.failed() {
		s.note(outcome)
		return nil
	}
	u := s.prepare(s.hooks.usable[offer.Index])
	defer u.abort()
	reply := u.outcome.in(kindAddress)
	reply.text = u.address
	if err := s.send(reply); err != nil || u.outcome.failed() {
		s.note(u.outcome)
		return err
	}
	return u.connect(offer.text)
}

// An upgrade is one end's try at one hook.
type upgrade struct {
	s       *session
	name    string
	ctx     context.Context
	cancel  context.CancelFunc
	attempt transport.Attempt // nil once it has connected
	address string
	outcome Fallback
}

// prepare gives the hook half of the time that is left, so that a hook that
// hangs still leaves time to fall back.
func (s *session) prepare(hook transport.Hook) *upgrade {
	u := &upgrade{s: s, name: hook.Name()}
	deadline, _ := s.ctx.Deadline()
	u.ctx, u.cancel = context.WithTimeout(s.ctx, time.Until(deadline)/2)
	attempt, err := hook.Prepare(u.ctx, s.route(hook))
	if err != nil {
		u.fail(err)
		return u
	}
	u.attempt = attempt
	if address := attempt.Address(); len(address) <= transport.MaxAddress {
		u.address = string(address)
	} else {
		u.fail(fmt.Errorf("its address has over %d bytes", transport.MaxAddress))
	}
	return u
}

func (u *upgrade) fail(err error) {
	u.outcome = fallBack(hookFailed, "%s: it failed at the %s: %v", u.name, u.s.role(), err)
}

func (u *upgrade) abort() {
	u.cancel()
	if u.attempt != nil {
		u.attempt.Abort()
	}
}

// connect leaves the session with a carrier if both ends get one.
func (u *upgrade) connect(address string) error {
	s := u.s
	if link, err := u.attempt.Connect(u.ctx, []byte(address)); err != nil {
		u.fail(err)
	} else {
		s.carrier, u.attempt = carrier{link, u.name}, nil
	}
	if err := s.send(u.outcome.in(kindVerdict)); err != nil {
		return err
	}
	verdict, err := s.expect(kindVerdict)
	if err != nil {
		return err
	}
	s.note(u.outcome)
	if theirs := verdict.fallback(); theirs.failed() {
		s.note(theirs)
		s.carrier.drop()
	}
	return nil
}

// A carrier is a hook's link that has not started.
type carrier struct {
	transport.Carrier
	name string
}

func (c *carrier) drop() {
	if c.Carrier != nil {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = c.Close(ended) // nothing was written
		*c = carrier{}
	}
}
