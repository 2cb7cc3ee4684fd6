package single_copy

import (
	"errors"
	"math/bits"
	"math/rand/v2"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// transfer makes one call, led by the beacon, and returns how much of data moved.
func (p *process) transfer(address uint64, data []byte, put bool) (int, error) {
	var seen cookie
	name, call, beacon, lead := "process_vm_readv", uintptr(unix.SYS_PROCESS_VM_READV), p.Beacon, len(seen)
	if put {
		name, call, beacon, lead = "process_vm_writev", unix.SYS_PROCESS_VM_WRITEV, p.Beacon+scratchOffset, 1
	}
	local := [2]unix.Iovec{{Base: &seen[0]}, {Base: unsafe.SliceData(data)}}
	local[0].SetLen(lead)
	local[1].SetLen(len(data))
	far := [2]unix.RemoteIovec{{Base: uintptr(beacon), Len: lead}, {Base: uintptr(address), Len: len(data)}}
	n, _, errno := unix.Syscall6(call, uintptr(p.pid),
		uintptr(unsafe.Pointer(&local)), 2, uintptr(unsafe.Pointer(&far)), 2, 0)
	switch {
	case errno != 0 && errno != unix.EFAULT:
		return 0, os.NewSyscallError(name, errno)
	case errno != 0 || int(n) < lead || !put && seen != p.Cookie:
		return 0, errStranger
	}
	return int(n) - lead, nil
}

// mapRandomPage maps a page for good, far from where programs usually have memory.
func mapRandomPage() []byte {
	size := os.Getpagesize()
	const span = 1 << (bits.UintSize/2 + 14) // 64 TiB, or 1 GiB
	hint := (span/2 + uintptr(rand.Uint64N(span/2))) &^ uintptr(size-1)
	page, err := unix.MmapPtr(-1, 0, *(*unsafe.Pointer)(unsafe.Pointer(&hint)), uintptr(size),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil
	}
	return unsafe.Slice((*byte)(page), size)
}

// membarrier issues a command of that system call, and reports whether it worked.
func membarrier(command uintptr) bool {
	_, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, command, 0, 0)
	return errno == 0
}

// duplicate returns another descriptor for the file, or nil if none is free.
func duplicate(file *os.File) *os.File {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), file.Name())
}

// exited reports whether the process is known to have ended, reaped or not.
func exited(pid int) bool {
	if pid <= 0 {
		return false
	}
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return errors.Is(unix.Kill(pid, 0), unix.ESRCH)
	}
	defer func() { _ = unix.Close(fd) }()
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return ready > 0
}
