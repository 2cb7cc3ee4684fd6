package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/bench"
)

// openRemote prepares a run between two hosts, which share no floor.
func (b *benchCommand) openRemote(addr string) (*bench.Remote, error) {
	if b.Options.Profiles != "" && b.serve != "" {
		return nil, errors.New("--cpuprofile is for the client, not for --serve")
	}
	endpoint, err := vader.Open(vader.Config{Transports: "tcp"})
	if err != nil {
		return nil, err
	}
	b.Options.Machine = &bench.Machine{CPUs: b.Options.Machine.CPUs}
	return &bench.Remote{Endpoint: endpoint, Addr: addr}, nil
}

func (b *benchCommand) runServer(cmd *cobra.Command) error {
	server, err := b.openRemote(b.serve)
	if err != nil {
		return err
	}
	defer server.Endpoint.Close()
	return server.Serve(cmd.Context(), b.Options,
		func(addr string) { fmt.Fprintln(cmd.OutOrStdout(), "serving on", addr) },
		func(err error) { fmt.Fprintln(cmd.ErrOrStderr(), "vader:", err) })
}

func (b *benchCommand) runClient(cmd *cobra.Command, cells []bench.Cell, variants []bench.Variant) (err error) {
	if slices.ContainsFunc(variants, func(v bench.Variant) bool { return v.Link == bench.UnixSocket }) {
		return errors.New("the unix contender cannot run between hosts: try tcp or tls")
	}
	if b.Options.Remote, err = b.openRemote(b.connect); err != nil {
		return err
	}
	defer b.Options.Remote.Endpoint.Close()
	return b.measure(cmd, cells, variants)
}
