package xpmem

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// ErrProtected means that [Export] was given memory that this process may not
// write. The driver would let other processes write to it all the same.
var ErrProtected = errors.New("xpmem: the memory is unmapped or protected")

// checkWritable looks the addresses up in the kernel's sorted list of mappings.
func checkWritable(from, to uint64) error {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return fmt.Errorf("xpmem: %w", err)
	}
	for line := range strings.Lines(string(maps)) {
		first, rest, _ := strings.Cut(line, "-")
		last, permissions, _ := strings.Cut(rest, " ")
		start, startErr := strconv.ParseUint(first, 16, 64)
		end, endErr := strconv.ParseUint(last, 16, 64)
		if startErr == nil && endErr == nil && start <= from && from < end && strings.HasPrefix(permissions, "rw") {
			if from = end; from >= to {
				return nil
			}
		}
	}
	return ErrProtected
}
