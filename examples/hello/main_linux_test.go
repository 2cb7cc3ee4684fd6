package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/vaderipc/vader/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Main(m, map[string]func([]string) error{"main": func([]string) error { main(); return nil }})
}

func TestReadmeShowsThisProgram(t *testing.T) {
	program, err := os.ReadFile("main.go")
	if err != nil {
		t.Fatal(err)
	}
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	if _, code, _ := strings.Cut(string(program), "\n"); !strings.Contains(string(readme), code) {
		t.Error("README.md and main.go differ")
	}
}

func TestClientIsGreeted(t *testing.T) {
	server := testenv.Command("main", "serve")
	server.Stderr = os.Stderr
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = server.Process.Kill(); _ = server.Wait() }()

	// The server does not say when it listens, and Dial does not wait.
	for deadline := time.Now().Add(time.Minute); ; {
		out, err := testenv.Command("main").CombinedOutput()
		if want := "hello, world (over shm)\n"; err == nil && string(out) == want {
			return
		} else if !strings.Contains(string(out), "nobody") || time.Now().After(deadline) {
			t.Fatalf("got %q, %v; want %q", out, err, want)
		}
	}
}
