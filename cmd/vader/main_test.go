package main

import (
	"os"
	"testing"

	"github.com/vaderipc/vader/internal/testenv"
)

// roles are the test binary's roles. As "vader" it is the command itself, and
// so is any copy of itself that it starts.
var roles = map[string]func(args []string) error{
	"vader": func(args []string) error {
		os.Exit(execute(args))
		return nil
	},
}

func TestMain(m *testing.M) { testenv.Main(m, roles) }
