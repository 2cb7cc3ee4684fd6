package shm

import (
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// ControlSize is the size of a control buffer with room for one descriptor.
var ControlSize = unix.CmsgSpace(4)

// Send writes data, which must not be empty, with the file attached.
func Send(conn *net.UnixConn, data []byte, file *os.File) error {
	n, _, err := conn.WriteMsgUnix(data, unix.UnixRights(int(file.Fd())), nil)
	runtime.KeepAlive(file)
	if err == nil && n < len(data) {
		_, err = conn.Write(data[n:])
	}
	return err
}

// Receive reads once from conn, and returns the file that came with those
// bytes, if any. With [ErrDropped], the bytes are still good.
func Receive(conn *net.UnixConn, data []byte) (int, *os.File, error) {
	control := make([]byte, ControlSize)
	n, controlLen, flags, _, err := conn.ReadMsgUnix(data, control)
	if err != nil {
		return 0, nil, err
	}
	file, err := Unpack(control[:controlLen], flags)
	return n, file, err
}

// Unpack returns the first file in what recvmsg gave, or nil, and closes any others.
func Unpack(control []byte, flags int) (*os.File, error) {
	messages, err := unix.ParseSocketControlMessage(control)
	if err != nil {
		return nil, os.NewSyscallError("recvmsg", err)
	}
	var file *os.File
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i]) // other messages hold no descriptors
		for _, fd := range fds {
			if file == nil {
				file = os.NewFile(uintptr(fd), "segment")
			} else {
				_ = unix.Close(fd)
			}
		}
	}
	if file == nil && flags&unix.MSG_CTRUNC != 0 {
		return nil, ErrDropped
	}
	return file, nil
}
