package p2p

import "testing"

func TestIDsWrap(t *testing.T) {
	table := opTable{uses: idMask>>indexBits - 2}
	var stale uint64
	for range 5 {
		o := table.take(1)
		if o.id == 0 || o.id > idMask || table.find(o.id) != o || table.find(stale) != nil {
			t.Fatalf("id %#x follows %#x", o.id, stale)
		}
		stale, o.id, table.free = o.id, 0, append(table.free, o)
	}
}
