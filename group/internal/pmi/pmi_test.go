package pmi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
)

// open connects to a stand-in launcher that expects requests and gives replies in
// turn. Like Slurm, it takes each request with one read of 1024 bytes.
func open(t *testing.T, dialogue ...string) *Client {
	t.Helper()
	dialogue = append([]string{
		"cmd=init pmi_version=1 pmi_subversion=1", "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=2",
		"cmd=get_my_kvsname", "cmd=my_kvsname rc=0 kvsname=12.3",
	}, dialogue...)
	ours, theirs := net.Pipe()
	t.Cleanup(func() { theirs.Close() })
	go func() {
		buf := make([]byte, 1024)
		for i := 0; i < len(dialogue); i += 2 {
			if n, _ := theirs.Read(buf); string(buf[:n]) != dialogue[i]+"\n" {
				t.Errorf("request %q, want %q", buf[:n], dialogue[i])
			}
			fmt.Fprintln(theirs, dialogue[i+1])
		}
	}()
	c, err := Open(t.Context(), ours)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDialogue(t *testing.T) {
	c := open(t,
		"cmd=put kvsname=12.3 key=k value="+strings.Repeat("20", MaxValue), "cmd=put_result rc=0",
		"cmd=barrier_in", "cmd=barrier_out tag=0",
		"cmd=get kvsname=12.3 key=k", "cmd=get_result rc=0 value=612062",
		"cmd=get kvsname=12.3 key=absent", "cmd=get_result rc=1",
		"cmd=finalize", "cmd=finalize_ack rc=0")
	ctx := t.Context()
	if err := errors.Join(c.Put(ctx, "k", []byte(strings.Repeat(" ", MaxValue))), c.Barrier(ctx)); err != nil {
		t.Fatal(err)
	}
	if value, err := c.Get(ctx, "k"); string(value) != "a b" || err != nil {
		t.Errorf("got %q, %v", value, err)
	}
	if _, err := c.Get(ctx, "absent"); err == nil {
		t.Error("got a value that nobody put")
	}
	if err := c.Close(ctx); err != nil {
		t.Error(err)
	}
}

func TestSilentLauncherEndsWithTheContext(t *testing.T) {
	c := open(t)
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	if err := c.Barrier(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
