//go:build amd64 || arm64 || ppc64le || riscv64

package xpmemdev

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// openDevice keeps a raw descriptor: an os.File would close it when collected.
func openDevice() (Ioctl, error) {
	fd, err := unix.Open(Path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: Path, Err: err}
	}
	return func(request Request, args unsafe.Pointer) (uintptr, error) {
		for {
			result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(request), uintptr(args))
			if errno == 0 {
				return result, nil
			}
			if errno != unix.EINTR {
				return 0, errno
			}
		}
	}, nil
}
