// Bench times gRPC over netconn and over a Unix socket, by the
// method of "vader bench":
//
//	go run -C examples/net ./bench
package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/vaderipc/vader/internal/bench"
	"github.com/vaderipc/vader/internal/bench/cli"
)

func main() {
	if newCommand().Execute() != nil {
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:          "bench",
		Short:        "Time gRPC over netconn and over a Unix socket",
		Args:         cobra.NoArgs,
		SilenceUsage: true,
	}
	var names []string
	for _, workload := range workloads {
		names = append(names, workload.Name)
	}
	flags := cli.Register(cmd, names...)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return run(cmd, flags) }
	return cmd
}

func run(cmd *cobra.Command, flags *cli.Flags) (err error) {
	cells, err := flags.Cells()
	if err != nil {
		return err
	}
	if err := flags.Open(); err != nil {
		return err
	}
	defer flags.Options.Machine.Close()
	var contenders []bench.Contender
	for _, variant := range []bench.Variant{{Name: "netconn", Link: bench.NetConn}, {Name: "unix", Link: bench.UnixSocket}} {
		team := bench.NewTeam(variant, flags.Options)
		defer func() { err = cmp.Or(err, team.Close()) }()
		contenders = append(contenders, team)
	}
	results, err := flags.Run(cmd.Context(), bench.Matches(cells, contenders))
	if err != nil {
		return err
	}
	return flags.Write(cmd.OutOrStdout(), results)
}
