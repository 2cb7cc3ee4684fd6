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
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "vader",
		Short:         "Fast messages and one-sided operations between processes",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	// One line for each command.
	root.AddCommand(newBenchCommand())
	root.AddCommand(newRunCommand())
	return root
}

// An exitError ends the program with a status other than 1.
type exitError struct {
	error
	status int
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
	fmt.Fprintln(os.Stderr, "vader:", strings.TrimPrefix(strings.TrimSpace(err.Error()), "vader: "))
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status
	}
	return 1
}

func main() { os.Exit(execute(os.Args[1:])) }
