package frag

import "testing"

// A link collects only when its pool runs dry, which may be gigabytes of small messages later.
func TestSentFragmentIsCollectedHoweverFarTheReaderHasGone(t *testing.T) {
	for _, distance := range []uint64{0, 1 << 31, 1<<32 - 64, 1 << 40} {
		pool := NewPool(make([]byte, Footprint(100)))
		id, _ := pool.Get(100)
		pool.Send(id, 128)
		if pool.CollectSent(64); pool.InUse() != 1 {
			t.Fatal("a fragment was freed before its reader reached it")
		}
		if pool.CollectSent(128 + distance); pool.InUse() != 0 {
			t.Errorf("a fragment is still out with its reader %d bytes past it", distance)
		}
	}
}
