// Package tenon runs TensorFlow models with the Tenon runtime.
//
// Names and types are those of TensorFlow's own Go package, so a program that loads and runs models
// with that package needs only a new import path:
//
//	import tf "tenon"
//
// Graphs, sessions and tensors hold native memory, which the garbage collector frees eventually and
// Close frees at once. Close may be called more than once, and waits for the calls that are using
// the object. Afterwards, methods return an error, or a zero value if they have no error to return.
// Any number of goroutines may share these objects.
package tenon

// #cgo pkg-config: tenon
// #include "bridge.h"
import "C"

import "unsafe"

// Version returns the release of TensorFlow whose behaviour the library follows.
func Version() string { return C.GoString(C.TF_Version()) }

// first returns the address of a slice's items for C, or nil if there are none.
func first[T any](items []T) *T {
	if len(items) == 0 {
		return nil
	}
	return &items[0]
}

// cStrings holds copies of Go strings in C memory.
type cStrings []*C.char

func (c *cStrings) add(text string) *C.char {
	copied := C.CString(text)
	*c = append(*c, copied)
	return copied
}

func (c *cStrings) free() {
	for _, text := range *c {
		C.free(unsafe.Pointer(text))
	}
}
