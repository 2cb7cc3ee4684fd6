//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/vaderipc/vader/internal/testenv"
)

// startPrometheus returns the address of a Prometheus that scrapes one target.
func startPrometheus(t *testing.T, program, target string) string {
	dir := t.TempDir()
	config := fmt.Sprintf(`{global: {scrape_interval: 200ms},
		scrape_configs: [{job_name: vader, static_configs: [{targets: [%q]}]}]}`, target)
	if err := os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(program, "--config.file=prometheus.yml", "--storage.tsdb.path=data",
		"--web.listen-address=127.0.0.1:0", "--scrape.discovery-reload-interval=100ms")
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })

	var log strings.Builder
	listening := regexp.MustCompile(`msg="Listening on".* address=(127\.0\.0\.1:\d+)`)
	for lines := bufio.NewScanner(io.TeeReader(stderr, &log)); lines.Scan(); {
		if m := listening.FindStringSubmatch(lines.Text()); m != nil {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return m[1]
		}
	}
	t.Fatalf("Prometheus did not start:\n%s", &log)
	return ""
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile("../../metrics/dashboard.json")
	if err == nil {
		err = json.Unmarshal(text, &dashboard)
	}
	if err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("no panels: %v", err)
	}
	variables := strings.NewReplacer("$instance", ".*", "$endpoint", "default", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	return queries
}

func hasData(t *testing.T, prometheus, query string) bool {
	response, err := http.PostForm("http://"+prometheus+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusServiceUnavailable { // still starting
		return false
	}
	var answer struct {
		Error string
		Data  struct{ Result model.Vector }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
		t.Fatalf("%s: %v %s", query, err, answer.Error)
	}
	return len(answer.Data.Result) > 0 && !math.IsNaN(float64(answer.Data.Result[0].Value))
}

func TestPrometheusAnswersEveryDashboardQuery(t *testing.T) {
	program := testenv.Need(t, "prometheus")
	t.Parallel() // Prometheus idles for 5 s before it looks at its targets
	addr, page := startEcho(t, "echo "+t.TempDir()+"/s")
	target, err := url.Parse(page)
	if err != nil {
		t.Fatal(err)
	}
	prometheus := startPrometheus(t, program, target.Host)

	unanswered, deadline := dashboardQueries(t), time.Now().Add(time.Minute)
	for len(unanswered) > 0 {
		if time.Now().After(deadline) {
			t.Fatalf("no data for\n%s", strings.Join(unanswered, "\n"))
		}
		load := pingOptions{count: 200, size: "1k", interval: time.Millisecond, timeout: time.Minute}
		if err := ping(t.Context(), io.Discard, addr, load); err != nil {
			t.Fatal(err)
		}
		unanswered = slices.DeleteFunc(unanswered, func(query string) bool { return hasData(t, prometheus, query) })
	}
}
