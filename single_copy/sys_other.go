//go:build !linux

package single_copy

import (
	"errors"
	"os"
)

func (*process) transfer(uint64, []byte, bool) (int, error) { return 0, errors.ErrUnsupported }

func mapRandomPage() []byte       { return nil }
func duplicate(*os.File) *os.File { return nil }
func exited(int) bool             { return false }

func membarrier(uintptr) bool { return false }
