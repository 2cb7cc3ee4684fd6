//go:build !linux

package board

import (
	"runtime"
	"sync/atomic"
)

// Only Linux maps memory between ranks, so no board is made here.

func futexWait(*atomic.Uint32, uint32) { runtime.Gosched() }

func futexWake(*atomic.Uint32) {}

func currentCPU() uint32 { return 0 }
