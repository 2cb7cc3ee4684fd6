package psm2

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"unsafe"

	"github.com/vaderipc/vader/hooks/internal/dl"
	"github.com/vaderipc/vader/hooks/internal/gpu"
)

// A result is a psm2_error_t.
type result int32

const (
	ok            result = 0
	badAPIVersion result = 6
	closeTimeout  result = 24
	timeout       result = 11
)

// library is libpsm2, whose state belongs to the whole process.
type library struct {
	path string
	load func() error // once

	registerHandler, errorString, initialize                 dl.Func
	defaultOptions, epOpen, epConnect, epDisconnect, epClose dl.Func
	mqInit, mqSetOption, mqFinalize                          dl.Func
	poll, isend, irecv, test, cancel                         dl.Func

	// start runs once: a second psm2_init hides the first one's failure, and
	// calls then crash. Nor can the library start again after psm2_finalize,
	// so that is never called.
	start func() error

	mu       sync.Mutex
	holders  int // vader endpoints
	endpoint *endpoint
	cuda     cudaRule
	warned   bool
}

var libraries sync.Map // by path

func libraryAt(path string) *library {
	l := &library{path: path}
	l.load, l.start = sync.OnceValue(l.bind), sync.OnceValue(l.init)
	first, _ := libraries.LoadOrStore(path, l)
	return first.(*library)
}

func (l *library) bind() error {
	// With this set, the library takes over six signals as it loads, in a way
	// that kills a Go program at its next nil dereference.
	defer without("HFI_BACKTRACE")()
	return dl.Load(l.path, map[string]*dl.Func{
		"psm2_error_register_handler":    &l.registerHandler,
		"psm2_error_get_string":          &l.errorString,
		"psm2_init":                      &l.initialize,
		"psm2_ep_open_opts_get_defaults": &l.defaultOptions,
		"psm2_ep_open":                   &l.epOpen,
		"psm2_ep_connect":                &l.epConnect,
		"psm2_ep_disconnect2":            &l.epDisconnect,
		"psm2_ep_close":                  &l.epClose,
		"psm2_mq_init":                   &l.mqInit,
		"psm2_mq_setopt":                 &l.mqSetOption,
		"psm2_mq_finalize":               &l.mqFinalize,
		"psm2_poll":                      &l.poll,
		"psm2_mq_isend":                  &l.isend,
		"psm2_mq_irecv":                  &l.irecv,
		"psm2_mq_test":                   &l.test,
		"psm2_mq_cancel":                 &l.cancel,
	})
}

func (l *library) init() error {
	const returnErrors = ^uintptr(1) // -2; the handler named "default" ends the process
	if err := l.check("psm2_error_register_handler", l.registerHandler.Call(0, returnErrors)); err != nil {
		return err
	}
	major, minor := int32(2), int32(1)
	code := l.initialize.Call(uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor)))
	if result(code) == badAPIVersion || code == 0 && (major != 2 || minor < 1) {
		return fmt.Errorf("%s has API version %d.%d, and 2.1 or a later 2.x is needed", l.path, major, minor)
	}
	return l.check("psm2_init", code)
}

// An Error is a failed call into the library.
type Error struct {
	Call string // such as "psm2_ep_open"
	Code int    // the psm2_error_t
	Text string // the library's description
}

// Error gives the call and its result.
func (e *Error) Error() string { return fmt.Sprintf("%s: %s (%d)", e.Call, e.Text, e.Code) }

func (l *library) check(call string, code int32) error {
	if result(code) == ok {
		return nil
	}
	return &Error{Call: call, Code: int(code), Text: dl.Typed[func(int32) string](l.errorString)(code)}
}

func (l *library) hold() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holders++
}

func (l *library) release() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holders = max(l.holders-1, 0); l.holders > 0 || l.endpoint == nil {
		return nil
	}
	defer l.cuda.revert()
	e := l.endpoint
	l.endpoint = nil
	return e.close()
}

// open returns the process's endpoint, opening it if need be.
func (l *library) open(h host, logger *slog.Logger) (*endpoint, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holders == 0 {
		return nil, errors.New("no vader endpoint holds the hook")
	}
	if l.endpoint != nil {
		return l.endpoint, nil
	}
	err := l.load()
	if err == nil {
		l.cuda.apply(h, gpu.OpenHooks.Load() > 0, logger)
		if l.endpoint, err = l.startAndOpen(h); err != nil {
			l.cuda.revert()
		}
	}
	if err != nil && h.card && !l.warned {
		l.warned = true
		logger.Warn("vader: an Omni-Path card is present, but PSM2 cannot use it", "cause", err)
	}
	return l.endpoint, err
}

func (l *library) startAndOpen(h host) (*endpoint, error) {
	defer without("HFI_FORCE_CPUAFFINITY")()
	restore, _ := withDefault("PSM2_DEVICES", h.devices())
	defer restore()
	err := l.start()
	switch {
	case err == nil:
		return openEndpoint(l)
	case !h.card: // the library then reports only an internal error
		return nil, fmt.Errorf("%w, with %w", err, ErrNoHardware)
	}
	return nil, err
}
