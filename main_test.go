package vader_test

import (
	"testing"

	"github.com/vaderipc/vader/internal/testenv"
)

// roles is what this binary can be started as. Other files add theirs in init.
var roles = map[string]func(args []string) error{}

func TestMain(m *testing.M) { testenv.Main(m, roles) }
