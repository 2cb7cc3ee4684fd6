//go:build !linux || !(amd64 || arm64 || ppc64le || riscv64)

package xpmemdev

import (
	"errors"
	"fmt"
)

func openDevice() (Ioctl, error) {
	return nil, fmt.Errorf("the driver serves 64-bit Linux only: %w", errors.ErrUnsupported)
}
