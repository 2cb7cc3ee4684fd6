// Vader measures, inspects and launches programs that use the vader library.
// Results go to standard output and diagnostics to standard error.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/hooks/psm2"
	"github.com/vaderipc/vader/internal/printable"
	"github.com/vaderipc/vader/transport"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "vader",
		Short:         "Fast messages and one-sided operations between processes",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newInfoCommand(), newEchoCommand(), newPingCommand(), newTopCommand(),
		newBenchCommand(), newRunCommand(), newStressCommand())
	return root
}

// An exitError ends the program with a status other than 1.
type exitError struct {
	error
	status int
}

// oneArgument accepts a command line with one argument, and otherwise says what that is.
func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one argument, %s; see %q", cmd.Name(), what, cmd.CommandPath()+" --help")
		}
		return nil
	}
}

// openEndpoint opens an endpoint that can use every transport.
func openEndpoint() (*vader.Endpoint, error) {
	return vader.Open(vader.Config{Hooks: []transport.Hook{psm2.New(psm2.Config{})}})
}

// execute runs a command line and returns the exit status. The first Ctrl-C or
// SIGTERM ends the command's context.
func execute(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // so that a second one ends the process

	root := newRootCommand()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = exitError{errors.New("interrupted"), 130}
	}
	for line := range strings.Lines("vader: " + strings.TrimPrefix(strings.TrimSpace(err.Error()), "vader: ")) {
		fmt.Fprintln(os.Stderr, printable.Text(strings.TrimSpace(line)))
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status
	}
	return 1
}

func main() { os.Exit(execute(os.Args[1:])) }
