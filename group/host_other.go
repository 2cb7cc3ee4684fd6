//go:build !linux

package group

import "crypto/rand"

// hostID differs for every process: without shared memory, all are as far as another host.
func hostID() string { return rand.Text() }

func allowedCPUs() []int { return nil }
