package handshake

import (
	"cmp"
	"errors"
	"os"

	"github.com/vaderipc/vader/internal/shmlink"
	"github.com/vaderipc/vader/shm"
)

func forbiddenBy(role string) Fallback {
	return fallBack(forbidden, "shm: the %s's Transports (VADER_TRANSPORTS) forbids it", role)
}

// createSegment makes the pair's memory at the listener, or says why not.
func (s *session) createSegment() (*os.File, Fallback) {
	switch {
	case s.carrier.Carrier != nil, s.stream != nil: // on TCP, locating has said why
		return nil, Fallback{}
	case !s.own.SharedMemory:
		return nil, forbiddenBy("listener")
	case !s.peer.SharedMemory:
		return nil, forbiddenBy("dialer")
	}
	segment, file, err := shm.Create("vader", shmlink.SegmentSize(s.peer.Geometry, s.own.Geometry), shm.ReadWrite)
	if err != nil {
		return nil, fallBack(noSegment, "shm: the listener cannot make a segment: %v", err)
	}
	s.segment = segment
	return file, Fallback{}
}

// mapSegment maps at the dialer what came with the answer, or says why not.
func (s *session) mapSegment(answer *message, came *fileReader) Fallback {
	switch f := answer.fallback(); {
	case f.failed(), s.carrier.Carrier != nil, s.stream != nil:
		return f
	case !s.own.SharedMemory:
		return forbiddenBy("dialer")
	}
	err := cmp.Or(came.dropped, errNoDescriptor)
	if came.file != nil {
		s.segment, err = shm.Map(came.file, shmlink.SegmentSize(s.own.Geometry, s.peer.Geometry), shm.ReadWrite)
	}
	if err != nil {
		return fallBack(noSegment, "shm: the dialer cannot map the segment: %v", err)
	}
	return Fallback{}
}

var errNoDescriptor = errors.New("no descriptor came")

func (s *session) dropSegment() {
	if s.segment != nil {
		_ = s.segment.Close() // never used
		s.segment = nil
	}
}
