package shm

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func newMemoryFile(name string, size int) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), name)
	if err := file.Truncate(int64(size)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func seal(file *os.File, access Access) error {
	seals := unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL
	if access == ReadOnly {
		seals |= unix.F_SEAL_FUTURE_WRITE
	}
	_, err := unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, seals)
	return os.NewSyscallError("fcntl(F_ADD_SEALS)", err)
}

// checkSealed reads the seals before the size, which is final only once sealed.
func checkSealed(file *os.File, size int) error {
	seals, err := unix.FcntlInt(file.Fd(), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return fmt.Errorf("%w: it is not sealed against shrinking", ErrUnsafe)
	}
	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(file.Fd()), &fs); err != nil {
		return os.NewSyscallError("fstatfs", err)
	}
	if fs.Type != unix.TMPFS_MAGIC { // huge pages can run out under a mapping
		return fmt.Errorf("%w: it is not an ordinary memory file", ErrUnsafe)
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() < int64(size) {
		return fmt.Errorf("%w: it has %d bytes, not %d", ErrUnsafe, info.Size(), size)
	}
	return nil
}

// Discard gives the whole pages within mem, a part of a writable segment, back
// to the kernel. They then read as zeros in every process.
func Discard(mem []byte) error {
	page := os.Getpagesize()
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(mem))) & uintptr(page-1))
	if len(mem)-skip < page {
		return nil
	}
	mem = mem[skip:]
	return os.NewSyscallError("madvise", unix.Madvise(mem[:len(mem)&^(page-1)], unix.MADV_REMOVE))
}
