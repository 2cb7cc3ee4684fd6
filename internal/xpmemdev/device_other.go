//go:build !linux || !(amd64 || arm64 || ppc64le || riscv64)

package xpmemdev

func openDevice() (Ioctl, error) { return nil, ErrPlatform }
