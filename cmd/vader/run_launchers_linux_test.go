package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/group"
	"github.com/vaderipc/vader/internal/testenv"
)

func init() { roles["rank"] = playRank }

// playRank prints its rank, the sum of all ranks, and its transport to each other rank.
func playRank([]string) error {
	ctx := context.Background()
	g, err := group.Join(ctx, vader.Config{})
	if err != nil {
		return err
	}
	defer g.Close()
	transports := slices.Repeat([]string{"-"}, g.Size())
	for rank := range transports {
		if rank != g.Rank() {
			peer, err := g.Peer(ctx, rank)
			if err != nil {
				return err
			}
			transports[rank] = peer.Info().Transport
		}
	}
	ranks := slices.Repeat([]int64{int64(g.Rank())}, 100_000)
	if err := group.AllReduce(ctx, g, ranks, group.Sum); err != nil {
		return err
	}
	fmt.Println(g.Rank(), slices.Compact(ranks), transports)
	return nil
}

// launchRanks runs a launcher, given the rank program as its last arguments, and checks what the ranks print.
func launchRanks(t *testing.T, launcher *exec.Cmd, want ...string) {
	t.Helper()
	if testenv.Emulated() {
		t.Skip("the launchers are not run under the emulator")
	}
	rank := testenv.Command("rank")
	launcher.Args = slices.Concat(launcher.Args, []string{"env", "TEST_ROLE=rank", "GORACE=atexit_sleep_ms=0"}, rank.Args)
	var stderr strings.Builder
	launcher.Stderr = &stderr
	out, err := launcher.Output()
	got := strings.Split(strings.TrimSpace(string(out)), "\n")
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, want %q: %v\n%s", got, want, err, &stderr)
	}
}

func TestOneProgramUnderEveryLauncher(t *testing.T) {
	want := []string{"0 [3] [- shm shm]", "1 [3] [shm - shm]", "2 [3] [shm shm -]"}
	t.Run("vader run", func(t *testing.T) {
		launchRanks(t, testenv.Command("vader", "run", "-n", "3"), want...)
	})
	t.Run("Open MPI", func(t *testing.T) {
		launchRanks(t, exec.Command(testenv.Need(t, "mpirun.openmpi"),
			"--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "-n", "3"), want...)
	})
	t.Run("MPICH", func(t *testing.T) {
		launchRanks(t, exec.Command(testenv.Need(t, "mpiexec.mpich"), "-iface", "lo", "-n", "3"), want...)
	})
}

// twoHosts makes a network of two namespaces, and a command "place RANK PROGRAM..."
// that runs ranks 0 and 1 in the first and the rest in the second.
const twoHosts = `
mount -t tmpfs none /run
ip netns add far
ip link add near type veth peer name far netns far
ip link set lo up
ip address add 192.0.2.1/24 dev near
ip link set near up
nsenter --net=/run/netns/far sh -ec 'ip link set lo up; ip address add 192.0.2.2/24 dev far; ip link set far up'
printf '#!/bin/sh\nrank=$1; shift; [ $rank -lt 2 ] && exec "$@"; exec nsenter --net=/run/netns/far "$@"' >/run/place
chmod +x /run/place
`

func TestRanksInTwoNetworkNamespaces(t *testing.T) {
	testenv.Need(t, "ip")
	testenv.Need(t, "nsenter")
	unshare := testenv.Need(t, "unshare")
	testenv.NeedThat(t, exec.Command(unshare, "-Urnm", "true").Run() == nil, "user namespaces")
	launch := func(t *testing.T, script string) {
		launchRanks(t, exec.Command(unshare, "-Urnm", "sh", "-ec", twoHosts+script, "sh"),
			"0 [6] [- shm tcp tcp]", "1 [6] [shm - tcp tcp]", "2 [6] [tcp tcp - shm]", "3 [6] [tcp tcp shm -]")
	}
	t.Run("root address and secret", func(t *testing.T) {
		launch(t, `export VADER_SIZE=4 VADER_ROOT=192.0.2.1:7070 VADER_SECRET=0123456789abcdef
			for rank in 3 2 1 0; do JOB_COMPLETION_INDEX=$rank /run/place $rank "$@" & done; wait`)
	})
	t.Run("PMI", func(t *testing.T) {
		launch(t, testenv.Need(t, "mpiexec.mpich")+
			` -launcher fork -iface lo -hosts 192.0.2.1:2,192.0.2.2:2 -n 4 sh -c 'exec /run/place $PMI_RANK "$@"' sh "$@"`)
	})
}
