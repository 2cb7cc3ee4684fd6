package cuda

import (
	"errors"
	"runtime"
	"sync"
	"unsafe"
)

// A device is one GPU. Its primary context is retained on first use, since
// that costs memory on the GPU.
type device struct {
	driver *driver
	id     int32

	mu      sync.Mutex
	context uintptr
	streams []uintptr // idle ones
}

// inContext runs f with the context current. A context belongs to a thread,
// so the goroutine stays on its thread, and leaves it as it found it.
func (d *driver) inContext(context uintptr, f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.push.call(context); err != nil {
		return err
	}
	var popped uintptr
	return errors.Join(f(), d.pop.call(uintptr(unsafe.Pointer(&popped))))
}

// run runs f in the device's primary context.
func (d *device) run(f func() error) error {
	context, err := d.primary()
	if err != nil {
		return err
	}
	return d.driver.inContext(context, f)
}

func (d *device) primary() (uintptr, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var err error
	if d.context == 0 {
		err = d.driver.retain.call(uintptr(unsafe.Pointer(&d.context)), uintptr(d.id))
	}
	return d.context, err
}

// copy moves n bytes and waits for them, which the driver's plain copies need
// not do. Each copy has a stream to itself, so that none waits for another.
func (d *device) copy(dst, src Pointer, n int) error {
	return d.run(func() error {
		stream, err := d.takeStream()
		if err != nil {
			return err
		}
		defer d.returnStream(stream)
		if err := d.driver.memcpy.call(uintptr(dst), uintptr(src), uintptr(n), stream); err != nil {
			return err
		}
		return d.driver.await.call(stream)
	})
}

func (d *device) takeStream() (stream uintptr, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := len(d.streams) - 1; last >= 0 {
		idle := d.streams[last]
		d.streams = d.streams[:last]
		return idle, nil
	}
	const afterDefaultStream = 0
	created := new(uintptr)
	err = d.driver.streamCreate.call(uintptr(unsafe.Pointer(created)), afterDefaultStream)
	return *created, err
}

func (d *device) returnStream(stream uintptr) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.streams = append(d.streams, stream)
}

// exportHandle makes the IPC handle of an allocation, in the context that owns it.
func (d *device) exportHandle(a allocation) (handle ipcHandle, err error) {
	err = d.driver.inContext(a.context, func() error {
		return d.driver.ipcGet.call(uintptr(unsafe.Pointer(&handle)), uintptr(a.base))
	})
	return handle, err
}

// openHandle maps another process's allocation, and returns it as the driver sees it.
func (d *device) openHandle(handle ipcHandle) (base Pointer, size uint64, err error) {
	err = d.run(func() error {
		const lazyPeerAccess = 1
		if err := d.driver.ipcOpen.check(d.driver.ipcOpenByValue((*uint64)(&base), handle, lazyPeerAccess)); err != nil {
			return err
		}
		start, total, err := d.driver.rangeOf(base)
		if err != nil {
			return errors.Join(err, d.driver.ipcClose.call(uintptr(base)))
		}
		size = total - uint64(base-start)
		return nil
	})
	return base, size, err
}

func (d *device) closeHandle(base Pointer) error {
	return d.run(func() error { return d.driver.ipcClose.call(uintptr(base)) })
}

// close frees the streams and the context. Nothing else may be using the device.
func (d *device) close() error {
	if d.context == 0 {
		return nil
	}
	err := d.run(func() (err error) {
		for _, stream := range d.streams {
			err = errors.Join(err, d.driver.streamDestroy.call(stream))
		}
		return err
	})
	return errors.Join(err, d.driver.release.call(uintptr(d.id)))
}
