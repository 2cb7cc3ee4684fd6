//go:build !amd64 || race

package single_copy

import "sync/atomic"

// storeRelease stores v after all earlier loads and stores.
func storeRelease(word *atomic.Uint64, v uint64) { word.Store(v) }
