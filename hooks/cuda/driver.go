package cuda

import (
	"fmt"
	"unsafe"

	"github.com/vaderipc/vader/hooks/internal/dl"
)

// oldestDriver is CUDA 11.0, the first to count repeated opens of one handle.
const oldestDriver = 11000

// A DriverError is a failed call into the CUDA driver.
type DriverError struct {
	Call string // such as "cuInit"
	Code int    // the CUresult
	Name string // such as "CUDA_ERROR_NO_DEVICE"
}

// Error gives the call and its result.
func (e *DriverError) Error() string {
	return fmt.Sprintf("cuda: %s: %s (%d)", e.Call, e.Name, e.Code)
}

// ipcHandle is a CUipcMemHandle.
type ipcHandle struct{ Words [8]uint64 }

// A function is one of the driver's entry points.
type function struct {
	driver  *driver
	name    string
	address dl.Func
}

//go:uintptrescapes
func (f *function) call(args ...uintptr) error { return f.check(f.address.Call(args...)) }

func (f *function) check(code int32) error {
	if code == 0 {
		return nil
	}
	name := "unknown error"
	var text *byte
	if f.driver.errorName.address.Call(uintptr(code), uintptr(unsafe.Pointer(&text))) == 0 {
		name = dl.String(text)
	}
	return &DriverError{Call: f.name, Code: int(code), Name: name}
}

// driver is libcuda, loaded and initialised.
type driver struct {
	version int32
	devices []device

	initialize, getVersion, errorName          function
	deviceCount, deviceGet                     function
	retain, release, push, pop                 function
	attributes, addressRange                   function
	hostRegister, hostUnregister               function
	ipcGet, ipcOpen, ipcClose                  function
	streamCreate, streamDestroy, memcpy, await function

	ipcOpenByValue func(out *uint64, handle ipcHandle, flags uint32) int32
}

func loadDriver(path string) (*driver, error) {
	d := new(driver)
	if err := d.bind(path); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoDriver, err)
	}
	if err := d.start(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoDriver, err)
	}
	return d, nil
}

func (d *driver) bind(path string) error {
	symbols := map[string]*dl.Func{}
	for name, f := range map[string]*function{
		"cuInit":                       &d.initialize,
		"cuDriverGetVersion":           &d.getVersion,
		"cuGetErrorName":               &d.errorName,
		"cuDeviceGetCount":             &d.deviceCount,
		"cuDeviceGet":                  &d.deviceGet,
		"cuDevicePrimaryCtxRetain":     &d.retain,
		"cuDevicePrimaryCtxRelease_v2": &d.release,
		"cuCtxPushCurrent_v2":          &d.push,
		"cuCtxPopCurrent_v2":           &d.pop,
		"cuPointerGetAttributes":       &d.attributes,
		"cuMemGetAddressRange_v2":      &d.addressRange,
		"cuMemHostRegister_v2":         &d.hostRegister,
		"cuMemHostUnregister":          &d.hostUnregister,
		"cuIpcGetMemHandle":            &d.ipcGet,
		"cuIpcOpenMemHandle_v2":        &d.ipcOpen,
		"cuIpcCloseMemHandle":          &d.ipcClose,
		"cuStreamCreate":               &d.streamCreate,
		"cuStreamDestroy_v2":           &d.streamDestroy,
		"cuMemcpyAsync":                &d.memcpy,
		"cuStreamSynchronize":          &d.await,
	} {
		f.driver, f.name = d, name
		symbols[name] = &f.address
	}
	if err := dl.Load(path, symbols); err != nil {
		return err
	}
	d.ipcOpenByValue = dl.Typed[func(*uint64, ipcHandle, uint32) int32](d.ipcOpen.address)
	return nil
}

func (d *driver) start() error {
	if err := d.getVersion.call(uintptr(unsafe.Pointer(&d.version))); err != nil {
		return err
	}
	if d.version < oldestDriver {
		return fmt.Errorf("the driver is for CUDA %s, and %s or later is needed", versionText(d.version), versionText(oldestDriver))
	}
	if err := d.initialize.call(0); err != nil {
		return err
	}
	var count int32
	if err := d.deviceCount.call(uintptr(unsafe.Pointer(&count))); err != nil {
		return err
	}
	d.devices = make([]device, count)
	for i := range d.devices {
		dev := &d.devices[i]
		dev.driver = d
		if err := d.deviceGet.call(uintptr(unsafe.Pointer(&dev.id)), uintptr(i)); err != nil {
			return err
		}
	}
	return nil
}

func versionText(version int32) string { return fmt.Sprintf("%d.%d", version/1000, version%1000/10) }

// pointerFacts are what the driver knows of an address. The driver's header
// gives some of them no width, so each has a zeroed 64-bit slot.
type pointerFacts struct {
	context, memoryType, bufferID, managed, ordinal, ipcCapable uint64
}

const memoryTypeDevice = 2

// factAttributes are the CUpointer_attribute values of pointerFacts' fields.
var factAttributes = [...]int32{1, 2, 7, 8, 9, 10}

func (d *driver) factsOf(p Pointer) (pointerFacts, error) {
	query := new(struct {
		pointerFacts
		slots [len(factAttributes)]*uint64
	})
	query.slots = [...]*uint64{&query.context, &query.memoryType, &query.bufferID, &query.managed, &query.ordinal, &query.ipcCapable}
	err := d.attributes.call(uintptr(len(factAttributes)),
		uintptr(unsafe.Pointer(&factAttributes)), uintptr(unsafe.Pointer(&query.slots)), uintptr(p))
	return query.pointerFacts, err
}

// rangeOf returns the allocation that holds p. It needs a current context.
func (d *driver) rangeOf(p Pointer) (base Pointer, size uint64, err error) {
	err = d.addressRange.call(uintptr(unsafe.Pointer(&base)), uintptr(unsafe.Pointer(&size)), uintptr(p))
	return base, size, err
}
