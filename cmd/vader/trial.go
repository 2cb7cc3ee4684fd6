package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/vaderipc/vader"
)

const trialTimeout = 20 * time.Second

// A trial finds out whether a transport and a mechanism work, by using nothing
// else: a child process dials this one and reads its memory. In that direction
// Yama treats the two as it does unrelated processes.
type trial struct {
	Transport, Mechanism string
	Secret, Addr         string
	Key                  vader.Key
	Contents             []byte
}

func (t trial) open() (*vader.Endpoint, error) {
	transports := t.Transport
	if transports == "shm" {
		transports = "all" // a fall-back gives the plainest reason
	}
	return vader.Open(vader.Config{
		Transports: transports,
		SingleCopy: t.Mechanism,
		Secret:     t.Secret,
		Logger:     slog.New(slog.DiscardHandler),
	})
}

// run returns nil, or why the trial failed.
func (t trial) run(ctx context.Context) error {
	t.Secret, t.Contents = rand.Text(), []byte(rand.Text())
	ep, err := t.open()
	if err != nil {
		return err
	}
	defer ep.Close()
	if t.Transport == "tcp" {
		t.Addr = "tcp://127.0.0.1:0"
	}
	listener, err := ep.Listen(t.Addr)
	if err != nil {
		return err
	}
	var region *vader.Region
	if t.Mechanism == "mapped" {
		region, err = ep.Alloc(len(t.Contents), vader.ReadWrite)
	} else {
		region, err = ep.Register(make([]byte, len(t.Contents)), vader.ReadWrite)
	}
	if err != nil {
		return err
	}
	defer region.Close()
	copy(region.Bytes(), t.Contents)
	t.Addr, t.Key = listener.Addr(), region.Key()
	return t.startChild(ctx)
}

func (t trial) startChild(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	orders, err := json.Marshal(t)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	child := exec.CommandContext(ctx, self, "info", "trial")
	child.Stdin = bytes.NewReader(orders) // arguments would show the secret to other users
	out, err := child.CombinedOutput()
	if err == nil {
		return nil
	}
	if reason, _, _ := strings.Cut(string(out), "\n"); reason != "" {
		return errors.New(reason)
	}
	return fmt.Errorf("the trial's second process failed: %w", err)
}

func newTrialCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "trial",
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var t trial
			if err := json.NewDecoder(cmd.InOrStdin()).Decode(&t); err != nil {
				return err
			}
			return t.asChild(cmd.Context())
		},
	}
}

// obstacle returns what the connection already knows to be in the trial's way.
func (t trial) obstacle(info vader.PeerInfo) error {
	if t.Transport == "shm" && info.Transport != "shm" {
		return errors.New(info.Fallback)
	}
	for reason := range strings.SplitSeq(info.SingleCopyReason, "; ") {
		if strings.HasPrefix(reason, t.Mechanism+": ") {
			return errors.New(reason)
		}
	}
	return nil
}

func (t trial) asChild(ctx context.Context) error {
	ep, err := t.open()
	if err != nil {
		return err
	}
	defer ep.Close()
	peer, err := ep.Dial(ctx, t.Addr)
	if err != nil {
		return err
	}
	if err := t.obstacle(peer.Info()); err != nil {
		return err
	}
	window, err := peer.Attach(ctx, t.Key)
	if err != nil {
		return err
	}
	defer window.Close()
	seen := make([]byte, len(t.Contents))
	if err := window.Get(ctx, 0, seen); err != nil {
		return err
	}
	if !bytes.Equal(seen, t.Contents) {
		return errors.New("a get returned the wrong bytes")
	}
	return nil
}
