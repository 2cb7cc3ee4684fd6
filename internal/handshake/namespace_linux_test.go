package handshake_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/testenv"
)

// unshared makes cmd run in new namespaces, named by unshare's flags.
func unshared(cmd *exec.Cmd, flags ...string) *exec.Cmd {
	outer := exec.Command("unshare", append(flags, cmd.Args...)...)
	outer.Env = append(cmd.Env, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	return outer
}

func needNamespaces(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "unshare")
	testenv.NeedThat(t, exec.Command("unshare", "-Urnmpf", "true").Run() == nil, "user namespaces")
}

func TestContainersShareMemoryThroughAPathOnAVolume(t *testing.T) {
	needNamespaces(t)
	server := start(unshared(testenv.Command("echo", socketPath(t)), "-Urnmpf", "--kill-child"))
	defer server.stop()
	path := server.line()
	out, err := unshared(testenv.Command("container", path), "-Urnmpf").CombinedOutput()
	if err != nil || strings.TrimSpace(string(out)) != "shm" {
		t.Errorf("%v: %s", err, out)
	}
}

func TestBetweenHosts(t *testing.T) {
	testenv.SkipIfEmulated(t, "TCP_INFO")
	needNamespaces(t)
	testenv.NeedThat(t, unshared(exec.Command("sh", "-c", "ip link add type veth && nft list ruleset"), "-Urn").Run() == nil,
		"the programs ip and nft, and a kernel with veth and nftables")
	var hosts sync.WaitGroup
	for name := range scenes {
		hosts.Go(func() { // they mostly wait, so they all run at once
			if out, err := unshared(testenv.Command("near host", name), "-Urn").CombinedOutput(); err != nil {
				t.Errorf("%s: %v: %s", name, err, out)
			}
		})
	}
	hosts.Wait()
}

func shell(script string) {
	if out, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%s: %v: %s", script, err, out))
	}
}

// A scene is played by a host with two cables to an echoing host.
type scene struct {
	peer *vader.Peer
	far  *os.Process
}

const peerTimeout = time.Second

func init() {
	roles["container"] = func(args []string) error { return report(vader.Config{}, args[0], func() {}) }
	roles["far host"] = func([]string) error {
		fmt.Println("ready for cables")
		must(bufio.NewReader(os.Stdin).ReadString('\n'))
		shell("for i in 1 2; do ip addr add 10.0.$i.2/24 dev far$i; ip link set far$i up; done")
		return listenAndEcho(vader.Config{Secret: secret, HandshakeTimeout: time.Minute, MaxUnreceived: 64 << 20}, "tcp://10.0.1.2:0,10.0.2.2:0", func() {})
	}
	roles["near host"] = func(args []string) error {
		far := start(unshared(testenv.Command("far host"), "-n"))
		defer far.stop()
		far.line()
		shell(fmt.Sprintf(`for i in 1 2; do ip link add near$i type veth peer name far$i netns %d
			ip addr add 10.0.$i.1/24 dev near$i; ip link set near$i up; done`, far.Process.Pid))
		fmt.Fprintln(far.in)
		ep := must(vader.Open(vader.Config{Secret: secret, PeerTimeout: peerTimeout, HandshakeTimeout: time.Minute, CloseTimeout: time.Minute}))
		s := scene{must(ep.Dial(context.Background(), far.line())), far.Process}
		if info := s.peer.Info(); info.Transport != "tcp" || info.Links != 2 || ep.Stats().Fallbacks["other_host"] != 1 {
			return fmt.Errorf("%+v", info)
		}
		if err := exchange(s.peer, 8); err != nil {
			return err
		}
		return scenes[args[0]](s)
	}
}

// cut silently drops all that arrives on the cables that match.
func cut(cables string) {
	shell(`nft 'add table inet cut; add chain inet cut in { type filter hook input priority 0; }; add rule inet cut in iifname "` + cables + `" drop'`)
}

func wantLost(err error) error {
	if !errors.Is(err, vader.ErrPeerLost) {
		return errors.Join(errors.New("want ErrPeerLost"), err)
	}
	return nil
}

// carried returns the bytes that the cable has received and sent.
func carried(cable string) (received, sent int) {
	_, line, _ := strings.Cut(string(must(os.ReadFile("/proc/net/dev"))), cable+":")
	fields := strings.Fields(line)
	return must(strconv.Atoi(fields[0])), must(strconv.Atoi(fields[8]))
}

var scenes = map[string]func(scene) error{
	"both links carry data": func(s scene) error {
		const size = 4 << 20
		if err := exchange(s.peer, size); err != nil {
			return err
		}
		for _, cable := range []string{"near1", "near2"} {
			if received, sent := carried(cable); min(received, sent) < size/32 {
				return fmt.Errorf("%s received %d bytes and sent %d", cable, received, sent)
			}
		}
		return s.peer.Close()
	},
	"a cut while idle is a loss": func(s scene) error {
		cut("near*")
		return wantLost(errorOf(s.peer.Recv(context.Background(), 1, nil)))
	},
	"a cut of one link fails a transfer": func(s scene) error {
		cut("near2")
		return wantLost(exchange(s.peer, 4<<20))
	},
	"Close reports a cut": func(s scene) error {
		cut("near*")
		if err := s.peer.Send(context.Background(), 1, []byte("lost")); err != nil {
			return wantLost(err)
		}
		return wantLost(s.peer.Close())
	},
	"a stopped peer with a full window is not lost": func(s scene) error {
		const count, size = 200, 8 << 10
		ctx, buf := context.Background(), make([]byte, size)
		_ = s.far.Signal(syscall.SIGSTOP)
		time.AfterFunc(2*peerTimeout+peerTimeout/2, func() { _ = s.far.Signal(syscall.SIGCONT) })
		for range count {
			if err := s.peer.Send(ctx, 1, buf); err != nil {
				return err
			}
		}
		for range count {
			if _, err := s.peer.Recv(ctx, 1, buf); err != nil {
				return err
			}
		}
		return nil
	},
}
