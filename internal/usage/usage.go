// Package usage counts the resources that this process holds, to find leaks.
package usage

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"time"
)

// A Sample is what the process holds at one moment. What /proc would tell is
// zero on systems without it.
type Sample struct {
	Descriptors int
	Mappings    int // of memory files
	Goroutines  int
	Resident    int64 // bytes, shared ones included
	Shared      int64 // resident bytes of memory files
	Heap        int64 // bytes that were live at the last collection
}

// Now takes a sample.
func Now() Sample {
	descriptors, _ := os.ReadDir("/proc/self/fd")
	maps, _ := os.ReadFile("/proc/self/maps")
	status, _ := os.ReadFile("/proc/self/status")
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	return Sample{
		Descriptors: len(descriptors),
		Mappings:    bytes.Count(maps, []byte("/memfd:")),
		Goroutines:  runtime.NumGoroutine(),
		Resident:    kibibytes(status, "VmRSS:"),
		Shared:      kibibytes(status, "RssShmem:"),
		Heap:        int64(heap[0].Value.Uint64()),
	}
}

// AtRest takes a sample with the garbage collected and every sync.Pool emptied.
func AtRest() Sample {
	runtime.GC()
	runtime.GC()
	return Now()
}

func kibibytes(status []byte, field string) int64 {
	var n int64
	_, rest, _ := bytes.Cut(status, []byte(field))
	_, _ = fmt.Sscan(string(rest), &n)
	return n << 10
}

// Regained waits until the process holds no more descriptors, mappings and
// goroutines than in s. It returns an error if that takes longer than limit.
func (s Sample) Regained(limit time.Duration) error {
	for deadline := time.Now().Add(limit); ; time.Sleep(time.Millisecond) {
		now := Now()
		if now.Descriptors <= s.Descriptors && now.Mappings <= s.Mappings && now.Goroutines <= s.Goroutines {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("leak: the process held %+v and now holds %+v", s, now)
		}
	}
}

// Level is Regained for a sample from [AtRest], and also checks that the heap has
// grown by no more than slack. It returns what the process then holds.
func (s Sample) Level(limit time.Duration, slack int64) (Sample, error) {
	err := s.Regained(limit) // first, or finalizers would close what was forgotten
	now := AtRest()
	if grown := now.Heap - s.Heap; err == nil && grown > slack {
		err = fmt.Errorf("leak: the heap grew by %d bytes, from %d", grown, s.Heap)
	}
	return now, err
}

// LiveHeap collects garbage and returns the bytes of heap that remain in use.
func LiveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
