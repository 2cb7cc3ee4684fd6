//go:build race

package conformance

// raceDetector says that sync.Pool drops items at random.
const raceDetector = true
