package group

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/group/internal/job"
	"github.com/vaderipc/vader/group/internal/pmi"
)

// A meeting is the state of a Join. The ranks meet at rank 0's control endpoint.
type meeting struct {
	job   job.Job
	cfg   vader.Config
	group *Group
	roots []string // the addresses at which rank 0 may be
	self  member

	dataListeners, controlListeners []*vader.Listener
}

// arrange opens the group and settles where the ranks meet. Rank 0 then listens there.
func (m *meeting) arrange(ctx context.Context) error {
	if m.job.PMI == 0 {
		return m.open()
	}
	file := os.NewFile(uintptr(m.job.PMI), "PMI_FD")
	conn, err := net.FileConn(file)
	if err = errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("group: the launcher's socket, which serves one Join: %w", err)
	}
	launcher, err := pmi.Open(ctx, conn)
	if err != nil {
		return fmt.Errorf("group: %w", err)
	}
	m.job.ID += launcher.Job()
	switch {
	case m.job.OneHost || m.job.Root != "" && m.secured():
		err = m.open()
	case m.job.Rank == 0:
		err = m.publish(ctx, launcher)
	default:
		err = m.lookUp(ctx, launcher)
	}
	return cmp.Or(err, launcher.Close(ctx))
}

// secured reports whether the user has chosen how TCP is protected.
func (m *meeting) secured() bool {
	return m.cfg.Secret != "" || m.cfg.TLS != nil || os.Getenv("VADER_SECRET") != ""
}

// open opens the group, to meet at the job's root address or else at its name.
func (m *meeting) open() (err error) {
	if m.group, err = newGroup(m.cfg, m.job.Rank, m.job.Size); err != nil {
		return err
	}
	m.self.Host = hostID()
	name := ""
	switch {
	case m.job.OneHost:
		name = fmt.Sprintf("group-%.16x", sha256.Sum256([]byte(m.job.ID)))
		m.roots = []string{name}
	case m.job.Root != "":
		m.roots = []string{scheme + m.job.Root}
	}
	if m.job.Rank != 0 {
		name = ""
	}
	m.self.Local, err = m.listen("", name)
	if err == nil && m.job.Rank == 0 && !m.job.OneHost {
		host, port, _ := net.SplitHostPort(m.job.Root)
		err = m.listenTCP(literalOnly(host), cmp.Or(port, "0"))
		m.self.TCP = m.self.TCP.at("")
	}
	switch {
	case !errors.Is(err, syscall.EADDRINUSE):
		return err
	case m.job.OneHost:
		return claimedTwice(0)
	}
	return &RankError{0, fmt.Errorf("another rank 0, or another job, is at %s: %w", m.job.Root, err)}
}

func (m *meeting) listen(data, control string) (addresses, error) {
	c, err := m.group.control.Listen(control)
	if err != nil {
		return addresses{}, err
	}
	d, err := m.group.data.Listen(data)
	if err != nil {
		return addresses{}, err
	}
	m.dataListeners, m.controlListeners = append(m.dataListeners, d), append(m.controlListeners, c)
	return addresses{d.Addr(), c.Addr()}, nil
}

// listenTCP listens at one address of this host, or at all if host is empty.
func (m *meeting) listenTCP(host, controlPort string) error {
	listening, err := m.listen(tcpAddress(host, "0"), tcpAddress(host, controlPort))
	m.self.TCP = listening.at(host)
	return err
}

// The launcher holds rank 0's secret and addresses under these keys.
const (
	secretKey = "vader-secret"
	rootsKey  = "vader-roots"
)

// publish is rank 0's half of a meeting arranged over PMI.
func (m *meeting) publish(ctx context.Context, launcher *pmi.Client) error {
	secret := "-" // none: a user's own secret is never given away
	if !m.secured() {
		secret = rand.Text()
		m.cfg.Secret = secret
	}
	if err := m.open(); err != nil {
		return err
	}
	if m.roots == nil {
		hosts, err := interfaceHosts()
		if err != nil {
			return fmt.Errorf("group: %w", err)
		}
		for _, host := range hosts {
			root := m.self.TCP.at(host).Control
			if len(strings.Join(m.roots, " "))+len(root) < pmi.MaxValue {
				m.roots = append(m.roots, root)
			}
		}
	}
	err := launcher.Put(ctx, secretKey, []byte(secret))
	if err == nil {
		err = launcher.Put(ctx, rootsKey, []byte(strings.Join(m.roots, " ")))
	}
	if err != nil {
		return fmt.Errorf("group: %w", err)
	}
	return awaitLauncher(ctx, launcher)
}

// lookUp is the other half of publish.
func (m *meeting) lookUp(ctx context.Context, launcher *pmi.Client) error {
	if err := awaitLauncher(ctx, launcher); err != nil {
		return err
	}
	secret, secretErr := launcher.Get(ctx, secretKey)
	roots, rootsErr := launcher.Get(ctx, rootsKey)
	if err := cmp.Or(secretErr, rootsErr); err != nil {
		return &RankError{0, err}
	}
	if string(secret) != "-" {
		m.cfg.Secret = string(secret)
	}
	err := m.open()
	m.roots = strings.Fields(string(roots))
	return err
}

func awaitLauncher(ctx context.Context, launcher *pmi.Client) error {
	if err := launcher.Barrier(ctx); err != nil {
		return fmt.Errorf("group: not every rank joined, and the launcher does not say which: %w", err)
	}
	return nil
}

// dialRoot dials rank 0, waiting for it to start. In a job on several hosts it
// then listens on the network that led there.
func (m *meeting) dialRoot(ctx context.Context) (*vader.Peer, error) {
	var last error
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		for _, address := range m.roots {
			root, err := m.dialOnce(ctx, address)
			switch {
			case err == nil && m.job.OneHost:
				return root, nil
			case err == nil:
				m.group.rootHost = hostOf(address)
				return root, m.listenTCP(reachableHost(root, m.group.rootHost), "0")
			case len(m.roots) == 1 && ctx.Err() == nil && !mayYetStart(err):
				return nil, err
			case last == nil || ctx.Err() == nil:
				last = err
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("never joined (%v): %w", last, ctx.Err()) //nolint:errorlint // the context is the cause
		}
	}
}

// dialOnce gives one of several addresses a limited time: some lead nowhere from here.
func (m *meeting) dialOnce(ctx context.Context, address string) (*vader.Peer, error) {
	if len(m.roots) > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
	}
	return m.group.control.Dial(ctx, address)
}

// mayYetStart reports whether a dial failed as it does before rank 0, its host
// or its DNS name exists.
func mayYetStart(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial" || errors.Is(err, vader.ErrNoListener) || errors.Is(err, os.ErrDeadlineExceeded) ||
		errors.Is(err, context.DeadlineExceeded)
}
