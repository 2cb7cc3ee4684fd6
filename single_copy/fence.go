package single_copy

import (
	"sync"
	"sync/atomic"
	"time"
)

// The fence between raising a mark and loading the grant's state is a third of a
// small put. Where both sides have membarrier, writers leave it out, and an owner
// that closes a grant has the kernel run one in all their threads instead. Closing
// a window does the same for its seats.
const (
	fenceRegistered   = 1 << 1 // MEMBARRIER_CMD_GLOBAL_EXPEDITED
	registerForFences = 1 << 2 // MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED
)

// storesDrain is far longer than any CPU keeps a store to itself.
const storesDrain = 10 * time.Millisecond

var canFence = sync.OnceValue(func() bool { return membarrier(fenceRegistered) })

// fencePeers makes every mark visible whose writer found its grant open.
func fencePeers() {
	if !membarrier(fenceRegistered) { // a seccomp filter has come since canFence
		time.Sleep(storesDrain)
	}
}

// fenceable is set once other processes' fencePeers reaches this one.
var fenceable atomic.Bool

// becomeFenceable does not wait, because the kernel takes milliseconds.
var becomeFenceable = sync.OnceFunc(func() {
	go func() { fenceable.Store(membarrier(registerForFences)) }()
})
