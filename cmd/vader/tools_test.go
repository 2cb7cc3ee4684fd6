//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/param"
	"github.com/vaderipc/vader/internal/testenv"
	"github.com/vaderipc/vader/single_copy"
)

// toolCommand takes a line as a shell would: variables, then vader's arguments.
func toolCommand(line string) *exec.Cmd {
	words := strings.Fields(line)
	n := 0
	for strings.Contains(words[n], "=") {
		n++
	}
	cmd := testenv.Command("vader", words[n:]...)
	cmd.Env = append(cmd.Env, words[:n]...)
	return cmd
}

func runTool(line string) (stdout, stderr string, err error) {
	var diagnostics bytes.Buffer
	cmd := toolCommand(line)
	cmd.Stderr = &diagnostics
	out, err := cmd.Output()
	return string(out), diagnostics.String(), err
}

// expectOutput runs a command that must succeed and print each pattern.
func expectOutput(t *testing.T, line string, patterns ...string) string {
	t.Helper()
	stdout, stderr, err := runTool(line)
	if err != nil {
		t.Fatalf("%s: %v\n%s", line, err, stderr)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(stdout) {
			t.Errorf("%s: no %s in\n%s", line, pattern, stdout)
		}
	}
	return stdout
}

// startEcho returns the address and the metrics URL. When the test ends, Ctrl-C must stop it cleanly.
func startEcho(t *testing.T, line string) (addr, url string) {
	t.Helper()
	cmd := toolCommand(line + " --metrics 127.0.0.1:0")
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt) // Wait tells if it had died
		if err := cmd.Wait(); err != nil {
			t.Errorf("echo: %v", err)
		}
	})
	if _, err := fmt.Fscanf(bufio.NewReader(stdout), "listening on %s\nmetrics at %s\n", &addr, &url); err != nil {
		t.Fatal(err)
	}
	return addr, url
}

func TestPingAndTopAgainstEcho(t *testing.T) {
	addr, url := startEcho(t, "echo "+t.TempDir()+"/s")
	expectOutput(t, "ping -n 100 "+addr, `^transport +shm$`, `^mechanism +mapped`, `^round trips +100 of 8B$`, `^p99.9 +\d`)
	expectOutput(t, "VADER_SINGLE_COPY=^cma,xpmem ping -n 2 -s 1M -i 1ms "+addr, `emulated for Register`, `cma: excluded`)
	expectOutput(t, "VADER_TRANSPORTS=^shm ping -n 1 -s 0 "+addr, `^transport +unix\n +because +\w`)
	expectOutput(t, "top -n 1 -i 10ms "+url, `^default +shm +fastbox +0 `, `^default +shm +pipeline `, `^fastboxes +\d of 32$`)
}

func TestPingOverTCP(t *testing.T) {
	const env = "VADER_SECRET=a-secret-for-the-tests VADER_TRANSPORTS=tcp "
	addr, _ := startEcho(t, env+"echo tcp://127.0.0.1:0")
	expectOutput(t, env+"ping -n 10 "+addr, `^transport +tcp, encrypted$`, `^mechanism +emulated$`)
}

func TestTopRatesSurviveARestartAndHostileLabels(t *testing.T) {
	var scrapes atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "vader_sent_messages_total{endpoint=\"\x1b[2J\\n\t\"} %d\n", []int{100, 300, 50}[scrapes.Add(1)-1])
	}))
	defer server.Close()
	u, err := metricsURL(strings.TrimPrefix(server.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	var before page
	for i, want := range []string{"", "100", "25"} {
		now, err := scrape(t.Context(), u)
		if err != nil {
			t.Fatal(err)
		}
		now.at = before.at.Add(2e9)
		var screen strings.Builder
		if err := writeTop(&screen, now, now.ratesSince(before)); err != nil {
			t.Fatal(err)
		}
		if i > 0 && !regexp.MustCompile(`\n\\x1b\[2J\\n\\t +`+want+` `).MatchString(screen.String()) {
			t.Errorf("want a rate of %s in %q", want, screen.String())
		}
		before = now
	}
}

func TestInfoShowsSourcesAndTrials(t *testing.T) {
	out := expectOutput(t, "VADER_FBOX_MAX=0 VADER_SECRET=a-secret-for-the-tests VADER_SINGLE_COPY=^emulated info",
		`^VADER_FBOX_MAX +off +32 +environment `, `^VADER_EAGER_LIMIT +64KiB +64KiB +default `,
		`^shm +available$`, `^unix +available$`, `^tcp +available$`, `^mapped +available$`,
		`^emulated +no: excluded by VADER_SINGLE_COPY$`, `^xpmem +(available|no: .*(xpmem|64-bit))`, `^psm2 +\w`, `^cuda +\w`)
	if strings.Contains(out, "a-secret") {
		t.Error("the secret was shown")
	}
}

func TestInfoAsJSON(t *testing.T) {
	var s survey
	if err := json.Unmarshal([]byte(expectOutput(t, "info --json")), &s); err != nil {
		t.Fatal(err)
	}
	if len(s.Parameters) != len(param.Settings()) || len(s.Mechanisms) != int(single_copy.NumMechanisms) {
		t.Fatalf("got %+v", s)
	}
	for m := range single_copy.NumMechanisms {
		f := s.Mechanisms[m]
		if f.Available != (f.Reason == "") || f.Available && single_copy.Probe(m) != nil {
			t.Errorf("got %+v", f)
		}
	}
}

func TestTrialGivesOnlyItsOwnReason(t *testing.T) {
	for want, c := range map[string]struct {
		other vader.Config
		trial trial
	}{
		`^cma: the peer [^;]*$`:       {vader.Config{SingleCopy: "^cma"}, trial{Transport: "all", Mechanism: "cma"}},
		`^shm: the listener's [^;]*$`: {vader.Config{Transports: "^shm"}, trial{Transport: "shm", Mechanism: "emulated"}},
	} {
		if c.trial.Mechanism == "cma" && single_copy.Probe(single_copy.CMA) != nil {
			continue
		}
		c.trial.Addr = listenMutely(t, c.other)
		if err := c.trial.asChild(t.Context()); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// listenMutely returns the address of an endpoint that never receives.
func listenMutely(t *testing.T, cfg vader.Config) string {
	ep, err := vader.Open(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ep.Close() })
	listener, err := ep.Listen("")
	if err != nil {
		t.Fatal(err)
	}
	return listener.Addr()
}

func TestInfoShowsABadValueAndFails(t *testing.T) {
	stdout, stderr, err := runTool("VADER_SPIN=soon VADER_SPINN=1 info")
	if err == nil || !regexp.MustCompile(`VADER_SPIN +invalid`).MatchString(stdout) ||
		!strings.Contains(stderr, `VADER_SPIN="soon": want`) || strings.Count(stderr, "VADER_SPINN") != 1 {
		t.Errorf("%v\n%s\n%s", err, stdout, stderr)
	}
}

// closedPort returns a loopback address that refuses connections, and that stays ours meanwhile.
func closedPort(t *testing.T, open net.Addr) string {
	conn, err := net.Dial("tcp", open.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}

func TestToolsNameTheCauseInOneLine(t *testing.T) {
	pages := map[string]string{"/html": "<html>\x1b[2J</html>\n", "/other": "up 1\n"}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if pages[r.URL.Path] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, pages[r.URL.Path])
	}))
	t.Cleanup(web.Close)
	webAddr, closed, dir := web.Listener.Addr().String(), closedPort(t, web.Listener.Addr()), t.TempDir()
	mute := listenMutely(t, vader.Config{})

	for line, cause := range map[string]string{
		"ping":                         "one argument",
		"ping " + dir + "/nobody":      "listen",
		"ping -s big " + dir + "/":     "not a size",
		"ping --timeout 300ms " + mute: "no reply within|did not answer",
		"VADER_PLAINTEXT=1 ping --timeout 100ms tcp://" + webAddr:   "not vader|not speak vader",
		"VADER_SECRET=a-secret-for-the-tests ping tcp://" + webAddr: "neither TLS nor vader",
		"VADER_PLAINTEXT=1 ping tcp://" + closed:                    "nobody is listening",
		"echo " + mute:                                              "in use",
		"echo tcp://127.0.0.1:0":                                    "(?i)secret",
		"echo " + dir + "/s --metrics " + webAddr:                   "in use",
		"top " + closed:                                             "connection refused",
		"top ftp://" + closed:                                       "bad URL",
		"top http://me:sesame@" + webAddr:                           "404 Not Found",
		"top " + web.URL + "/html":                                  "not a Prometheus metrics page",
		"top " + web.URL + "/other":                                 "no vader metrics",
	} {
		stdout, stderr, err := runTool(line)
		oneLine := regexp.MustCompile(`^vader: \PC*(` + cause + `)\PC*\n$`)
		if err == nil || stdout != "" || !oneLine.MatchString(stderr) || strings.Contains(stderr, "sesame") {
			t.Errorf("%s: %v, printed %q and %q; want %s", line, err, stdout, stderr, cause)
		}
	}
}
