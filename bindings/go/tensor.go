package tenon

// #include "bridge.h"
import "C"

import (
	"fmt"
	"io"
	"math"
	"reflect"
	"runtime"
	"strings"
	"sync/atomic"
	"unsafe"
)

// Tensor is a dense array with any number of dimensions.
type Tensor struct {
	lifetime
	c     *C.TF_Tensor
	data  []byte // In native memory.
	dtype DataType
	shape []int64
}

// NewTensor copies a Go value into a new tensor. The value is a bool, a string or a number of fixed
// size (so not int or uint), or slices or arrays of them, nested evenly to any depth.
func NewTensor(value any) (*Tensor, error) {
	root := reflect.ValueOf(value)
	dtype, shape, err := layoutOf(root)
	if err != nil {
		return nil, err
	}
	// The shape comes from the first items alone. Check the others before allocating for it.
	if err := checkEven(root, shape); err != nil {
		return nil, err
	}
	tensor, err := allocate(dtype, shape)
	if err != nil {
		return nil, err
	}
	if dtype == String {
		texts := make([]string, 0, elementCount(shape))
		eachLeaf(root, func(leaf reflect.Value) { texts = append(texts, leaf.String()) })
		return tensor.withStrings(texts)
	}
	copyNumbers(tensor.data, root)
	runtime.KeepAlive(tensor)
	return tensor, nil
}

// ReadTensor makes a tensor from its elements' bytes, as WriteContentsTo writes them.
func ReadTensor(dataType DataType, shape []int64, r io.Reader) (*Tensor, error) {
	if err := requirePlain(dataType); err != nil {
		return nil, err
	}
	tensor, err := allocate(dataType, shape)
	if err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(r, tensor.data); err != nil {
		size := len(tensor.data)
		tensor.Close()
		return nil, fmt.Errorf("reading the %d bytes of %v%v: %w", size, dataType, shape, err)
	}
	return tensor, nil
}

// NewSessionHandle returns a tensor for the string that the op GetSessionHandle gave. Fed in place of
// any tensor, it stands for the one that the session keeps, as the result of GetSessionHandleV2 does.
func NewSessionHandle(handle string) (*Tensor, error) {
	text := (*C.char)(unsafe.Pointer(first([]byte(handle))))
	return makeTensor(func(status *C.TF_Status) *C.TF_Tensor {
		return C.TN_NewSessionHandleTensor(text, C.size_t(len(handle)), status)
	})
}

// makeTensor adopts what create returns.
func makeTensor(create func(*C.TF_Status) *C.TF_Tensor) (tensor *Tensor, err error) {
	err = check(func(status *C.TF_Status) { tensor = adoptIfAny(create(status)) })
	return tensor, err
}

// DataType returns the type of the elements.
func (t *Tensor) DataType() DataType { return t.dtype }

// Shape returns the dimensions. The caller must not change them.
func (t *Tensor) Shape() []int64 { return t.shape }

// Value returns a copy of the elements: one value for a scalar, and otherwise nested slices such as
// [][]float32. Types that Go lacks come as the integers that hold their bits, so Half gives uint16.
// It returns nil for resources and variants, and once the tensor is closed.
func (t *Tensor) Value() any {
	element := t.dtype.elementType()
	if element == nil || !t.acquire() {
		return nil
	}
	defer t.release()
	var flat reflect.Value
	if t.dtype == String {
		flat = reflect.ValueOf(t.readStrings())
	} else {
		count := len(t.data) / int(element.Size())
		flat = reflect.MakeSlice(reflect.SliceOf(element), count, count)
		copy(bytesOf(flat), t.data)
	}
	return nest(flat, t.shape).Interface()
}

// Reshape changes the dimensions and keeps the elements. No other goroutine may be using the tensor.
func (t *Tensor) Reshape(shape []int64) error {
	if !t.acquire() {
		return errClosed("tensor")
	}
	defer t.release()
	if count := elementCount(shape); count != elementCount(t.shape) || len(shape) > maxRank {
		return errorf(InvalidArgument, "cannot reshape a tensor of shape %v to %v", t.shape, shape)
	}
	C.TF_SetShape(t.c, (*C.int64_t)(first(shape)), C.int(len(shape)))
	t.shape = append([]int64{}, shape...)
	return nil
}

// WriteContentsTo writes the elements' bytes, in row-major order, and returns how many it wrote.
// Strings have no such form.
func (t *Tensor) WriteContentsTo(w io.Writer) (int64, error) {
	if !t.acquire() {
		return 0, errClosed("tensor")
	}
	defer t.release()
	if err := requirePlain(t.dtype); err != nil {
		return 0, err
	}
	written, err := w.Write(t.data)
	return int64(written), err
}

// Close frees the elements. It always returns nil.
func (t *Tensor) Close() error {
	if t == nil {
		return nil
	}
	t.close(func() {
		runtime.SetFinalizer(t, nil)
		C.TF_DeleteTensor(t.c)
		unclosedBytes.Add(-int64(len(t.data)))
	})
	return nil
}

const maxRank = 254

// The collector cannot see native memory, so a program that makes large tensors, little Go garbage
// and no calls to Close would grow without bound. Start a collection whenever tensors gain this much.
const collectEveryBytes = 256 << 20

var (
	unclosedBytes atomic.Int64
	lowestBytes   atomic.Int64 // The least that unclosedBytes has been since that last happened.
)

func noteAllocation(bytes int64) {
	total := unclosedBytes.Add(bytes)
	lowest := lowestBytes.Load()
	if before := total - bytes; before < lowest {
		lowestBytes.CompareAndSwap(lowest, before)
	} else if total-lowest > collectEveryBytes && lowestBytes.CompareAndSwap(lowest, total) {
		go runtime.GC()
	}
}

// adopt takes ownership of a native tensor.
func adopt(described *C.DescribedTensor) *Tensor {
	t := &Tensor{}
	t.take(described)
	return t
}

// take makes t, which is closed and which no other goroutine uses, own a native tensor.
func (t *Tensor) take(described *C.DescribedTensor) {
	t.open = true
	t.c = described.tensor
	t.data = unsafe.Slice((*byte)(described.data), described.bytes)
	t.dtype = DataType(described.dtype)
	if !hasShape(described, t.shape) { // The caller may still hold the old one.
		t.shape = make([]int64, described.rank)
		for i := range t.shape {
			t.shape[i] = dimOf(described, i)
		}
	}
	runtime.SetFinalizer(t, (*Tensor).Close)
	noteAllocation(int64(len(t.data)))
}

func dimOf(described *C.DescribedTensor, i int) int64 {
	if i < C.kInlineDims {
		return int64(described.dims[i])
	}
	return int64(C.TF_Dim(described.tensor, C.int(i)))
}

func hasShape(described *C.DescribedTensor, shape []int64) bool {
	same := shape != nil && len(shape) == int(described.rank)
	for i := 0; same && i < len(shape); i++ {
		same = shape[i] == dimOf(described, i)
	}
	return same
}

func allocate(dtype DataType, shape []int64) (*Tensor, error) {
	size := int64(C.sizeof_TF_TString)
	if dtype != String {
		size = int64(dtype.elementType().Size())
	}
	count := elementCount(shape)
	if count < 0 || count > math.MaxInt64/size || len(shape) > maxRank {
		return nil, errorf(InvalidArgument, "a tensor cannot have the shape %v", shape)
	}
	dims := (*C.int64_t)(first(shape))
	described := C.Allocate(C.TF_DataType(dtype), dims, C.int(len(shape)), C.size_t(count*size))
	if described.tensor == nil {
		return nil, errorf(ResourceExhausted, "cannot allocate a tensor of %v%v", dtype, shape)
	}
	return adopt(&described), nil
}

// elementCount returns -1 if a dimension is negative or the count overflows.
func elementCount(shape []int64) int64 {
	count := int64(1)
	for _, size := range shape {
		if size < 0 || (size > 0 && count > math.MaxInt64/size) {
			return -1
		}
		count *= size
	}
	return count
}

func requirePlain(dtype DataType) error {
	if dtype == String || dtype.elementType() == nil {
		return errorf(InvalidArgument, "a tensor of %v cannot be read or written as bytes", dtype)
	}
	return nil
}

// withStrings fills a new tensor and returns it, or closes it if that fails.
func (t *Tensor) withStrings(texts []string) (*Tensor, error) {
	sizes := make([]C.size_t, len(texts))
	for i, text := range texts {
		sizes[i] = C.size_t(len(text))
	}
	joined := (*C.char)(unsafe.Pointer(first([]byte(strings.Join(texts, "")))))
	if !C.WriteStrings(unsafe.Pointer(first(t.data)), joined, first(sizes), C.size_t(len(sizes))) {
		t.Close()
		return nil, errorf(ResourceExhausted, "out of memory for the strings of a tensor")
	}
	return t, nil
}

func (t *Tensor) readStrings() []string {
	views := make([]C.TF_StringView, elementCount(t.shape))
	C.ViewStrings(unsafe.Pointer(first(t.data)), first(views), C.size_t(len(views)))
	texts := make([]string, len(views))
	for i, view := range views {
		texts[i] = string(unsafe.Slice((*byte)(unsafe.Pointer(view.data)), view.len))
	}
	return texts
}
