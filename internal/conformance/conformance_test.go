package conformance_test

import (
	"testing"

	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/testenv"
)

var messages = conformance.Suite{Role: "messages", Setups: conformance.Setups(), Cases: conformance.Messages()}

var roles = map[string]func([]string) error{messages.Role: messages.Serve}

func TestMain(m *testing.M) { testenv.Main(m, roles) }

func TestMessages(t *testing.T) { messages.Run(t) }
