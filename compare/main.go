// Compare runs the same workloads on vader, Open MPI 4.1, Open MPI 5 and UCX
// in turn, and prints the ratios. docs/benchmarks.md describes it.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/vaderipc/vader/internal/bench"
	"github.com/vaderipc/vader/internal/bench/cli"
)

// oneCoreSuffix, on the name of a Go contender, puts its processes on one CPU.
const oneCoreSuffix = "-1core"

type comparison struct {
	*cli.Flags
	groups, peers []string

	started map[string]bench.Contender
	notes   []string
}

func newCommand() *cobra.Command {
	c := &comparison{started: map[string]bench.Contender{}}
	cmd := &cobra.Command{
		Use:   "compare",
		Short: "Compare vader with Open MPI 4.1, Open MPI 5 and UCX",
		Long: `Compare gives vader and its peers short trials in turn, and prints their times and ratios,
near and far apart. Without --workloads it runs the cells of the targets.`,
		Example: `  compare --ompi5 DIR
  compare --ompi5 DIR --targets headline --plot headline.svg
  compare --peers ompi4 -w pingpong -s odd -t 5s`,
		Args:              cobra.NoArgs,
		RunE:              c.run,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	c.Flags = cli.Register(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&c.groups, "targets", targetGroups(), "`names` of the targets to run")
	flags.StringSliceVarP(&c.peers, "peers", "p", nil,
		"`names` of the peers: ompi4, ompi5, ucx, ompi4-emulated, or contenders of \"vader bench\" (default: those of the targets; with --workloads, the first three)")
	flags.StringVar(&openMPI4.prefix, "ompi4", os.Getenv("OMPI4_PREFIX"), "`directory` of Open MPI 4.1 (default: $OMPI4_PREFIX, or Debian's)")
	flags.StringVar(&openMPI5.prefix, "ompi5", os.Getenv("OMPI5_PREFIX"), "`directory` of Open MPI 5 with UCX (default: $OMPI5_PREFIX)")
	cmd.MarkFlagsMutuallyExclusive("targets", "workloads")
	return cmd
}

func targetGroups() []string {
	var groups []string
	for _, t := range targets {
		if !slices.Contains(groups, t.group) {
			groups = append(groups, t.group)
		}
	}
	return groups
}

func (c *comparison) run(cmd *cobra.Command, _ []string) (err error) {
	chosen, err := c.choose()
	if err != nil {
		return err
	}
	if err := c.Open(); err != nil {
		return err
	}
	defer c.Options.Machine.Close()
	defer func() {
		for _, contender := range c.started {
			err = cmp.Or(err, contender.Close())
		}
	}()
	matches, err := c.matches(cmd.Context(), chosen)
	if err != nil {
		return err
	}
	results, err := c.Run(cmd.Context(), matches)
	if err != nil {
		return err
	}
	results.Notes = append(results.Notes, c.notes...)
	summary := cmd.OutOrStdout()
	if c.Format != "table" {
		summary = cmd.ErrOrStderr()
	}
	return errors.Join(c.Write(cmd.OutOrStdout(), results), writeTargets(summary, results))
}

// choose returns the targets to run, or one made of --workloads and --peers.
func (c *comparison) choose() ([]target, error) {
	for _, names := range [][]string{c.peers, c.groups} {
		for i, name := range names {
			names[i] = strings.ToLower(strings.TrimSpace(name))
		}
	}
	if len(c.Workloads) > 0 {
		if len(c.peers) == 0 {
			c.peers = []string{"ompi4", "ompi5", "ucx"}
		}
		cells, err := c.Cells()
		return []target{{cells: cells, theirs: c.peers}}, err
	}
	if len(c.Sizes) > 0 {
		return nil, errors.New("--sizes needs --workloads: each target has its own sizes")
	}
	for _, group := range c.groups {
		if !slices.Contains(targetGroups(), group) {
			return nil, fmt.Errorf("unknown target %q: choose from %s", group, strings.Join(targetGroups(), ", "))
		}
	}
	leftOut := func(peer string) bool { return len(c.peers) > 0 && !slices.Contains(c.peers, peer) }
	chosen := slices.DeleteFunc(slices.Clone(targets), func(t target) bool {
		return !slices.Contains(c.groups, t.group) || slices.ContainsFunc(t.theirs, leftOut)
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no target can be run with only the peers %s", strings.Join(c.peers, ", "))
	}
	return chosen, nil
}

// matches keeps the contenders of a cell together, so that their trials are close in time.
func (c *comparison) matches(ctx context.Context, chosen []target) ([]bench.Match, error) {
	var cells []bench.Cell
	contenders := map[bench.Cell][]bench.Contender{}
	for _, t := range chosen {
		for _, name := range t.contenders() {
			contender, err := c.contender(ctx, name)
			if err != nil {
				return nil, err
			}
			for _, cell := range t.cells {
				if contenders[cell] == nil {
					cells = append(cells, cell)
				}
				contenders[cell] = append(contenders[cell], contender)
			}
		}
	}
	var matches []bench.Match
	for _, cell := range cells {
		matches = append(matches, bench.Matches([]bench.Cell{cell}, contenders[cell])...)
	}
	return matches, nil
}

func (c *comparison) contender(ctx context.Context, name string) (contender bench.Contender, err error) {
	if c.started[name] != nil {
		return c.started[name], nil
	}
	if i := slices.IndexFunc(peers, func(p peer) bool { return p.name == name }); i >= 0 {
		contender, err = c.startPeer(ctx, peers[i])
	} else {
		contender, err = c.newTeam(name)
	}
	if err == nil {
		c.started[name] = contender
	}
	return contender, err
}

func (c *comparison) startPeer(ctx context.Context, p peer) (bench.Contender, error) {
	j, err := startJob(ctx, p, 2, c.Options)
	if err != nil {
		return nil, err
	}
	c.notes = append(c.notes, fmt.Sprintf("%s is Open MPI %s with %s.", p.name, j.version, p.help))
	return j, nil
}

func (c *comparison) newTeam(name string) (bench.Contender, error) {
	base, oneCore := strings.CutSuffix(name, oneCoreSuffix)
	variant, err := bench.FindVariant(base)
	if err != nil {
		return nil, fmt.Errorf("%w, or an MPI peer (see --help)", err)
	}
	variant.Name = name
	options := c.Options
	if oneCore {
		options.Machine = &bench.Machine{CPUs: []int{options.Machine.CPU(0)}}
		if options.Machine.CPU(0) < 0 {
			return nil, fmt.Errorf("%s needs a CPU to bind to", name)
		}
	}
	return bench.NewTeam(variant, options), nil
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}
