//go:build !unix

package stress

import (
	"os"
	"time"
)

const killedStatus = 1

func pause(*os.Process, time.Duration) bool { return false }
