package pattern

import "testing"

func TestCheckNoticesAnyChangedByte(t *testing.T) {
	for size := range 40 {
		data := New(7, size)
		if err := Check(data, 7); err != nil {
			t.Fatal(err)
		}
		if size >= 8 && Check(data, 8) == nil {
			t.Errorf("%d bytes pass for another seed's", size)
		}
		for i := range data {
			data[i] ^= 0x10
			if Check(data, 7) == nil {
				t.Errorf("byte %d of %d changed unnoticed", i, size)
			}
			data[i] ^= 0x10
		}
	}
}
