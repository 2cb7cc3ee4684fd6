// Package pattern makes and checks test data in which every byte depends on a
// seed and on its position, so that a torn, shifted, stale or doubled message
// cannot pass for the right one.
package pattern

import (
	"encoding/binary"
	"fmt"
)

const stride = 0x9e3779b97f4a7c15

func first(seed uint64) uint64 {
	seed = (seed + 1) * 0xbf58476d1ce4e5b9
	return seed ^ seed>>29
}

// New returns size bytes of the seed's pattern.
func New(seed uint64, size int) []byte {
	data := make([]byte, size)
	Fill(data, seed)
	return data
}

// Fill overwrites data with the seed's pattern.
func Fill(data []byte, seed uint64) {
	word := first(seed)
	for ; len(data) >= 8; data = data[8:] {
		binary.LittleEndian.PutUint64(data, word)
		word += stride
	}
	for i := range data {
		data[i] = byte(word >> (8 * i))
	}
}

// Check returns an error unless data is the seed's pattern.
func Check(data []byte, seed uint64) error {
	word, at := first(seed), 0
	for ; at+8 <= len(data) && binary.LittleEndian.Uint64(data[at:]) == word; at += 8 {
		word += stride
	}
	for ; at < len(data); at++ { // the tail, or the word that differs
		if data[at] != byte(word>>(8*(at%8))) {
			return fmt.Errorf("byte %d of %d is not that of pattern %d", at, len(data), seed)
		}
	}
	return nil
}
