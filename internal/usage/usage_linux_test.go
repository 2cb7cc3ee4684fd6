package usage_test

import (
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/vaderipc/vader/internal/usage"
	"github.com/vaderipc/vader/shm"
)

func TestEachKindOfLeakIsNoticed(t *testing.T) {
	const slack = 256 << 10
	for name, hold := range map[string]func() (release func() error, err error){
		"descriptor": func() (func() error, error) {
			file, err := os.Open(os.DevNull)
			return file.Close, err
		},
		"mapping": func() (func() error, error) {
			segment, file, err := shm.Create("leak", 4096, shm.ReadWrite)
			if err != nil {
				return nil, err
			}
			return segment.Close, file.Close()
		},
		"goroutine": func() (func() error, error) {
			done := make(chan struct{})
			go func() { <-done }()
			return func() error { close(done); return nil }, nil
		},
		"heap": func() (func() error, error) {
			mem := make([]byte, 4*slack)
			return func() error { runtime.KeepAlive(mem); return nil }, nil
		},
	} {
		before := usage.AtRest()
		release, err := hold()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := before.Level(0, slack); err == nil {
			t.Errorf("a leaked %s went unnoticed", name)
		}
		if err := release(); err != nil {
			t.Fatal(err)
		}
		if _, err := before.Level(time.Minute, slack); err != nil {
			t.Errorf("a released %s: %v", name, err)
		}
	}
}
