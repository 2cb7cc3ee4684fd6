package vader

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/vaderipc/vader/internal/param"
)

func TestEveryParameterReachesItsField(t *testing.T) {
	for _, s := range param.Settings() {
		t.Run(s.Field, func(t *testing.T) {
			if !reflect.ValueOf(Config{}).FieldByName(s.Field).IsValid() {
				t.Fatal("Config has no such field")
			}
			t.Setenv(s.Variable, "nonsense")
			if _, err := (Config{}).resolve(); err == nil || !strings.Contains(err.Error(), s.Variable) {
				t.Errorf("got %v, want an error that names %s", err, s.Variable)
			}
		})
	}
}

func TestConfigResolves(t *testing.T) {
	t.Setenv("VADER_EAGER_LIMIT", "8k")
	t.Setenv("VADER_FRAG_SIZE", "8k")
	t.Setenv("VADER_MAX_PEERS", "")
	c, err := Config{FragSize: 4096, FboxMax: Off}.resolve()
	if got := fmt.Sprint(c.EagerLimit, c.FragSize, c.FboxMax, c.MaxPeers, c.Logger != nil, err); got != "8192 4096 0 4096 true <nil>" {
		t.Errorf("got %s", got)
	}
}

func TestBadConfigFailsOpen(t *testing.T) {
	for want, c := range map[string]Config{
		`Config.FboxSize="5000": want a power of two from 4KiB to 16MiB`: {FboxSize: 5000},
		`Config.MaxPeers="-1": want 1 to`:                                {MaxPeers: Off},
		"included and excluded names are mixed":                          {Transports: "shm,^tcp"},
		"at least twice EagerLimit":                                      {EagerLimit: 1 << 20, MaxUnreceived: 1 << 20},
		"Config.Secret is too short":                                     {Secret: "sesame"},
	} {
		if _, err := Open(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
