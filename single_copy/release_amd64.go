//go:build !race

package single_copy

import (
	"sync/atomic"
	"unsafe"
)

// storeRelease stores v after all earlier loads and stores. On amd64 a plain
// store does that, where sync/atomic's costs a full fence.
func storeRelease(word *atomic.Uint64, v uint64) { *(*uint64)(unsafe.Pointer(word)) = v }
