//go:build linux

package main

import (
	"bufio"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vaderipc/vader/internal/testenv"
)

func TestBenchRunsAgainstAServerWithTheSameSecret(t *testing.T) {
	t.Setenv("VADER_SECRET", "correct horse battery staple")
	server := testenv.Command("vader", "bench", "--cpus=any", "--serve=tcp://127.0.0.1:0")
	server.Stdout = nil
	out, err := server.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = server.Process.Signal(syscall.SIGTERM)
		if err := server.Wait(); err != nil {
			t.Errorf("server: %v", err)
		}
	}()
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	connect := "--connect=" + strings.TrimSpace(strings.TrimPrefix(line, "serving on "))

	timed := benchTimed(t, connect, "--transport=tcp", "-w", "pingpong,get", "-s", "5000", "--verify")
	if want := []string{"pingpong vader", "pingpong tls", "get vader"}; !slices.Equal(timed, want) {
		t.Errorf("timed %q, want %q", timed, want)
	}
	if _, err := runBench(t, connect, "--mechanism=telepathy"); err == nil || !strings.Contains(err.Error(), "on the server") {
		t.Errorf("a bad mechanism gave %v", err)
	}
	t.Setenv("VADER_SECRET", "a secret that is not the server's")
	if _, err := runBench(t, connect); err == nil {
		t.Error("the server obeyed a client with another secret")
	}
}
