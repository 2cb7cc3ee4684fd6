package spin

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"
)

func TestALongWaitYieldsToQueuedGoroutinesForAWhile(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var done atomic.Bool
	defer done.Store(true)
	go func() {
		for !done.Load() { // always runnable
			runtime.Gosched()
		}
	}()
	var c company
	start := time.Duration(runQueue.due.Load())
	if c.spend() || c.yields(start, start+lookAfter-1) {
		t.Error("a short wait yields")
	}
	if !c.yields(start, start+lookAfter) {
		t.Fatal("a long wait does not yield")
	}
	for wait := range companyLasts + 1 {
		if got := c.spend(); got != (wait < companyLasts) {
			t.Fatalf("wait %d: spend gives %v", wait, got)
		}
	}
	if c.yields(start, start+lookAfter+lookEvery-1) {
		t.Error("the runtime was asked again too soon")
	}
}
