package group

import (
	"reflect"
	"unsafe"
)

// Real is the element types that have an order.
type Real interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Number is the element types of the collectives.
type Number interface {
	Real | ~complex64 | ~complex128
}

// An Op combines in[i] into acc[i], for every i. It is called on equally long
// parts of the vectors, and must not keep them, change in or close the group.
// Rounding aside, it has to be associative and commutative.
type Op[T Number] func(acc, in []T)

// leastWide is the length from which vector instructions pay.
const leastWide = 32

// Sum is the [Op] that adds.
func Sum[T Number](acc, in []T) {
	in = in[:len(acc)]
	i := 0
	if len(acc) >= leastWide {
		i = sumWide(acc, in)
	}
	for ; i+8 <= len(acc); i += 8 { // the compiler does not unroll
		a, b := (*[8]T)(acc[i:i+8]), (*[8]T)(in[i:i+8])
		a[0] += b[0]
		a[1] += b[1]
		a[2] += b[2]
		a[3] += b[3]
		a[4] += b[4]
		a[5] += b[5]
		a[6] += b[6]
		a[7] += b[7]
	}
	for ; i < len(acc); i++ {
		acc[i] += in[i]
	}
}

// Min is the [Op] that keeps the least value, as the built-in min does.
func Min[T Real](acc, in []T) {
	for i, v := range in[:len(acc)] {
		acc[i] = min(acc[i], v)
	}
}

// Max is the [Op] that keeps the greatest value, as the built-in max does.
func Max[T Real](acc, in []T) {
	for i, v := range in[:len(acc)] {
		acc[i] = max(acc[i], v)
	}
}

// A combiner is an Op on the bytes of whole, aligned elements.
type combiner func(acc, in []byte)

func (op Op[T]) combine(acc, in []byte) { op(recast[T](acc), recast[T](in)) }

// recast returns the memory of s as a slice of another type. Neither holds pointers.
func recast[To, From Number](s []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*sizeOf[From]()/sizeOf[To]())
}

func sizeOf[T Number]() int {
	var element T
	return int(unsafe.Sizeof(element))
}

func kindOf[T Number]() reflect.Kind { return reflect.TypeFor[T]().Kind() }
