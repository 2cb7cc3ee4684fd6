package group

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"

	"github.com/vaderipc/vader/internal/affinity"
)

// hostID is the same for processes that share vader's names: those of one user
// in one network namespace of one running kernel.
func hostID() string {
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/self/ns/net")
	if bootErr != nil || namespaceErr != nil {
		return rand.Text() // alone, so reached over TCP
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(boot, namespace, os.Geteuid())))
}

// allowedCPUs returns the CPUs on which this process may run, or nil if that is unknown.
func allowedCPUs() []int {
	cpus, _ := affinity.Get()
	return cpus
}
