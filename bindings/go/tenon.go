// Package tenon builds, runs and trains TensorFlow models with the Tenon runtime.
//
// Names and types are those of TensorFlow's own Go package, so a program that uses that package
// needs only new import paths, this one and "tenon/op":
//
//	import tf "tenon"
//
// Graphs, sessions, tensors and the like hold native memory, which the garbage collector frees eventually and
// Close frees at once. Close may be called more than once, and waits for the calls that are using
// the object. Afterwards, methods return an error, or a zero value if they have no error to return.
// Any number of goroutines may share these objects.
//
// The build tag tenon_static links libtenon.a, for a program that needs no shared library at all.
package tenon

// #cgo !tenon_static pkg-config: tenon
// #cgo tenon_static pkg-config: --static tenon
// #cgo tenon_static LDFLAGS: -static
// #include "bridge.h"
import "C"

import (
	"sort"
	"strings"
	"unsafe"
)

// Version returns the release of TensorFlow whose behaviour the library follows.
func Version() string { return C.GoString(C.TF_Version()) }

// BytesInUse returns the native memory that the process holds in tensors, weights, tables and
// scratch space. The garbage collector's statistics do not include it.
func BytesInUse() int64 { return int64(C.TN_BytesInUse()) }

// LibraryHandler stands for a plug-in that LoadLibrary loaded.
type LibraryHandler struct{}

// LoadLibrary always fails with Unimplemented, since TensorFlow's plug-ins call its C++ internals.
func LoadLibrary(path string) (*LibraryHandler, error) {
	var texts cStrings
	defer texts.free()
	return nil, check(func(status *C.TF_Status) { C.TF_LoadLibrary(texts.add(path), status) })
}

// first returns the address of a slice's items for C, or nil if there are none.
func first[T any](items []T) *T {
	if len(items) == 0 {
		return nil
	}
	return &items[0]
}

func sortedKeys[T any](items map[string]T) []string {
	keys := make([]string, 0, len(items))
	for key := range items {
		keys = append(keys, key)
	}
	sort.Strings(keys)
	return keys
}

// cStrings holds copies of Go strings in C memory.
type cStrings []*C.char

func (c *cStrings) add(text string) *C.char {
	copied := C.CString(text)
	*c = append(*c, copied)
	return copied
}

// addAll returns an array of copies, or nil for none.
func (c *cStrings) addAll(texts []string) **C.char {
	copies := make([]*C.char, len(texts))
	for i, text := range texts {
		copies[i] = c.add(text)
	}
	return first(copies)
}

func (c *cStrings) free() {
	for _, text := range *c {
		C.free(unsafe.Pointer(text))
	}
	*c = (*c)[:0]
}

// cArray copies items into C memory, which the caller frees, for a C structure to point to.
func cArray[T any](items []T) *T {
	var item T
	array := (*T)(C.calloc(C.size_t(len(items)+1), C.size_t(unsafe.Sizeof(item))))
	copy(unsafe.Slice(array, len(items)), items)
	return array
}

func goStrings(list *C.TN_Strings) []string {
	texts := make([]string, C.TN_StringsCount(list))
	for i := range texts {
		texts[i] = C.GoString(C.TN_StringsAt(list, C.int(i)))
	}
	return texts
}

// takeString deletes a list, which may be nil, and returns its first string or "".
func takeString(list *C.TN_Strings) string {
	if list == nil {
		return ""
	}
	defer C.TN_DeleteStrings(list)
	return C.GoString(C.TN_StringsAt(list, 0))
}

// withPath is check for a call that takes a path, which C would cut short at a zero byte.
func withPath(path string, call func(*C.char, *C.TF_Status)) error {
	if strings.Contains(path, "\x00") {
		return errorf(InvalidArgument, "the path %q holds a zero byte", path)
	}
	var texts cStrings
	defer texts.free()
	return check(func(status *C.TF_Status) { call(texts.add(path), status) })
}
