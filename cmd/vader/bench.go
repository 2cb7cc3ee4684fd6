package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vaderipc/vader/internal/bench"
	"github.com/vaderipc/vader/internal/bench/cli"
)

type benchCommand struct {
	*cli.Flags
	contenders           []string
	transport, mechanism string
	serve, connect       string
}

func newBenchCommand() *cobra.Command {
	b := new(benchCommand)
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure latency, bandwidth and more between real processes",
		Long:  benchHelp(),
		Example: `  vader bench
  vader bench -w latency,paced -s 8
  vader bench -w stream -s 8:1MiB -c vader,no-fastbox --plot stream.svg
  vader bench -w put-heap,get-heap -c cma,emulated
  VADER_SECRET=... vader bench --serve tcp://:7400          # on one host
  VADER_SECRET=... vader bench --connect tcp://first:7400   # on another`,
		Args: cobra.NoArgs,
		RunE: b.run,
	}
	b.Flags = cli.Register(cmd, "pingpong", "stream")
	flags := cmd.Flags()
	flags.StringSliceVarP(&b.contenders, "contenders", "c", []string{"vader", "unix"}, "`names` of the contenders; ratios are to the first")
	flags.StringVar(&b.transport, "transport", "", "transport of vader's contenders: shm, unix or tcp")
	flags.StringVar(&b.mechanism, "mechanism", "", "mechanisms of vader's contenders, as in VADER_SINGLE_COPY")
	flags.BoolVar(&b.Options.Verify, "verify", false, "write and check every byte of every message, put and get")
	flags.StringVar(&b.serve, "serve", "", "listen on `tcp://host:port` and run the far side of other hosts' benchmarks")
	flags.StringVar(&b.connect, "connect", "", "run against the server at `tcp://host:port` (default contenders: vader,tls)")
	cmd.MarkFlagsMutuallyExclusive("serve", "connect")
	return cmd
}

func benchHelp() string {
	var help strings.Builder
	help.WriteString(`Bench starts processes of its own and gives each contender short trials in turn.
Around each trial it times one cache line crossing between the two CPUs: the floor.
Trials are near when the CPUs share a cache and far when not, and are reported apart.
A ratio is a contender's time over the first contender's.

Workloads:
`)
	for _, workload := range bench.Workloads {
		fmt.Fprintf(&help, "  %-16s%s\n", workload.Name, workload.Help)
	}
	help.WriteString("\nContenders:\n")
	for _, variant := range bench.Variants {
		fmt.Fprintf(&help, "  %-16s%s\n", variant.Name, variant.Help)
	}
	return help.String()
}

func (b *benchCommand) run(cmd *cobra.Command, _ []string) error {
	if b.connect != "" && !cmd.Flags().Changed("contenders") {
		b.contenders = []string{"vader", "tls"}
	}
	cells, err := b.Cells()
	if err != nil {
		return err
	}
	variants, err := b.variants()
	if err != nil {
		return err
	}
	if err := b.Open(); err != nil {
		return err
	}
	defer b.Options.Machine.Close()
	switch {
	case b.serve != "":
		return b.runServer(cmd)
	case b.connect != "":
		return b.runClient(cmd, cells, variants)
	default:
		return b.measure(cmd, cells, variants)
	}
}

func (b *benchCommand) measure(cmd *cobra.Command, cells []bench.Cell, variants []bench.Variant) (err error) {
	teams := make([]*bench.Team, len(variants))
	contenders := make([]bench.Contender, len(variants))
	for i, variant := range variants {
		teams[i] = bench.NewTeam(variant, b.Options)
		contenders[i] = teams[i]
		defer func() { err = cmp.Or(err, teams[i].Close()) }()
	}
	matches := bench.Matches(cells, contenders)
	for _, cell := range cells {
		if !slices.ContainsFunc(matches, func(m bench.Match) bool { return m.Cell == cell }) {
			return fmt.Errorf("none of these contenders can run %s of %d bytes", cell.Workload, cell.Size)
		}
	}
	results, err := b.Run(cmd.Context(), matches)
	if err != nil {
		return err
	}
	for _, team := range teams {
		if route := team.Route(); route != "" {
			results.Notes = append(results.Notes, fmt.Sprintf("%s used %s.", team.Name(), route))
		}
	}
	return b.Write(cmd.OutOrStdout(), results)
}

func (b *benchCommand) variants() ([]bench.Variant, error) {
	var variants []bench.Variant
	for _, name := range b.contenders {
		variant, err := bench.FindVariant(name)
		if err != nil {
			return nil, err
		}
		variant.Transport = cmp.Or(variant.Transport, strings.ToLower(strings.TrimSpace(b.transport)))
		variant.Mechanism = cmp.Or(variant.Mechanism, b.mechanism)
		if slices.Contains(variants, variant) {
			return nil, errors.New("--contenders names " + variant.Name + " twice")
		}
		variants = append(variants, variant)
	}
	return variants, nil
}
