package single_copy_test

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/vaderipc/vader"
	"github.com/vaderipc/vader/internal/conformance"
	"github.com/vaderipc/vader/internal/testenv"
	"github.com/vaderipc/vader/single_copy"
)

// suite covers every mechanism but XPMEM, for which package xpmem runs it.
var suite = conformance.Suite{Role: "one-sided", Setups: setups(), Cases: conformance.OneSided()}

var roles = map[string]func([]string) error{suite.Role: suite.Serve}

func TestMain(m *testing.M) { testenv.Main(m, roles) }

func TestConformance(t *testing.T) { suite.Run(t) }

func setups() []conformance.Setup {
	all := slices.DeleteFunc(conformance.Setups(), func(s conformance.Setup) bool {
		return slices.Contains([]string{"unix", "fastbox", "fastbox_off", "fastbox_exhausted"}, s.Name)
	})
	for i := range all {
		if all[i].Transport == "tcp" { // package net allocates an error when a read is interrupted
			all[i].Offers &^= conformance.NoAllocation
		}
	}
	if runtime.GOOS != "linux" {
		return all
	}
	cma, oneProcess := selecting("cma", "cma"), selecting("one_process", "")
	cma.Require, oneProcess.Offers = needCMA, 0
	return append(all, selecting("default", ""), selecting("emulated", "emulated"), cma, oneProcess)
}

// selecting returns a setup of two processes that use these mechanisms.
func selecting(name, mechanisms string) conformance.Setup {
	return conformance.Setup{
		Name: name, Transport: "shm", Offers: conformance.Processes | conformance.Death | conformance.Stopping | conformance.NoAllocation,
		Configure: func(_ *conformance.End, cfg *vader.Config) { cfg.SingleCopy = mechanisms },
	}
}

// needCMA skips a test unless sibling processes may use CMA on each other.
func needCMA(t *testing.T) {
	testenv.SkipIfEmulated(t, "process_vm_readv")
	testenv.NeedThat(t, single_copy.Probe(single_copy.CMA) == nil, "process_vm_readv")
	scope := yamaScope()
	testenv.NeedThat(t, scope == "0" || scope != "3" && os.Getuid() == 0, "kernel.yama.ptrace_scope=0")
}

func yamaScope() string {
	text, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // absent without Yama
	return cmp.Or(strings.TrimSpace(string(text)), "0")
}
