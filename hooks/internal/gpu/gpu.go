// Package gpu lets the PSM2 hook know that the CUDA hook is in use, without
// either importing the other.
package gpu

import "sync/atomic"

// OpenHooks counts the CUDA hooks that are open in this process.
var OpenHooks atomic.Int32
