package tenon

// #include "bridge.h"
import "C"

import (
	"runtime"
	"unsafe"
)

// TensorHandle is a tensor that never changes, for eager ops.
type TensorHandle struct {
	lifetime
	c     *C.TFE_TensorHandle
	dtype DataType
	bytes int64
}

// NewTensorHandle returns a handle to the tensor's present value.
func NewTensorHandle(t *Tensor) (*TensorHandle, error) {
	if t == nil {
		return nil, errorf(InvalidArgument, "the tensor is nil")
	}
	var native *C.TFE_TensorHandle
	err := use(&t.lifetime, "tensor", func(status *C.TF_Status) {
		if requirePlain(t.dtype) != nil {
			native = C.TFE_NewTensorHandle(t.c, status)
			return
		}
		// A copy, since the tensor can change through View.
		dims := append([]int64{}, t.shape...)
		native = C.TN_NewTensorHandleCopy(C.TF_DataType(t.dtype), (*C.int64_t)(first(dims)), C.int(len(dims)),
			unsafe.Pointer(first(t.data)), C.size_t(len(t.data)), status)
	})
	return adoptHandle(native), err
}

// Constant returns a handle to a Go value, which is as for NewTensor.
func Constant(value any) (*TensorHandle, error) {
	tensor, err := NewTensor(value)
	if err != nil {
		return nil, err
	}
	defer tensor.Close()
	var native *C.TFE_TensorHandle
	err = check(func(status *C.TF_Status) { native = C.TFE_NewTensorHandle(tensor.c, status) })
	return adoptHandle(native), err
}

// DataType returns the type of the elements.
func (th *TensorHandle) DataType() DataType { return th.dtype }

// Shape returns the dimensions.
func (th *TensorHandle) Shape() ([]int64, error) {
	if !th.acquire() {
		return nil, errClosed("tensor handle")
	}
	defer th.release()
	view := C.TN_TensorHandleLayout(th.c)
	return shapeFromC(view.dims, view.num_dims).dims, nil
}

// DeviceName returns the name of the device that computed the tensor.
func (th *TensorHandle) DeviceName() (name string, err error) {
	err = th.use(func(status *C.TF_Status) { name = C.GoString(C.TFE_TensorHandleDeviceName(th.c, status)) })
	return name, err
}

// BackingDeviceName returns the name of the device whose memory holds the tensor.
func (th *TensorHandle) BackingDeviceName() (name string, err error) {
	err = th.use(func(status *C.TF_Status) { name = C.GoString(C.TFE_TensorHandleBackingDeviceName(th.c, status)) })
	return name, err
}

// ToTensor returns a new tensor with the handle's value.
func (th *TensorHandle) ToTensor() (*Tensor, error) {
	shared, err := th.resolve()
	if err != nil || requirePlain(shared.dtype) != nil {
		return shared, err
	}
	// A write through View must not reach the handle, or a variable that shares its elements.
	defer shared.Close()
	tensor, err := allocate(shared.dtype, shared.shape)
	if err == nil {
		copy(tensor.data, shared.data)
	}
	return tensor, err
}

// Value is Tensor.Value for a handle.
func (th *TensorHandle) Value() any {
	shared, err := th.resolve()
	if err != nil {
		return nil
	}
	defer shared.Close()
	return shared.Value()
}

// CopyToDevice returns a new handle on the named device of c.
func (th *TensorHandle) CopyToDevice(c *Context, deviceName string) (*TensorHandle, error) {
	if !th.acquire() {
		return nil, errClosed("tensor handle")
	}
	defer th.release()
	var texts cStrings
	defer texts.free()
	var native *C.TFE_TensorHandle
	err := c.use(func(status *C.TF_Status) {
		native = C.TFE_TensorHandleCopyToDevice(th.c, c.c, texts.add(deviceName), status)
	})
	return adoptHandle(native), err
}

// Close frees the handle. Tapes keep what they need of it. It always returns nil.
func (th *TensorHandle) Close() error {
	if th == nil {
		return nil
	}
	th.close(func() {
		runtime.SetFinalizer(th, nil)
		C.TFE_DeleteTensorHandle(th.c)
		unclosedBytes.Add(-th.bytes)
	})
	return nil
}

func (th *TensorHandle) use(call func(*C.TF_Status)) error {
	if th == nil {
		return errorf(InvalidArgument, "the tensor handle is nil")
	}
	return use(&th.lifetime, "tensor handle", call)
}

// resolve returns a tensor that shares the handle's elements.
func (th *TensorHandle) resolve() (shared *Tensor, err error) {
	err = th.use(func(status *C.TF_Status) { shared = adoptIfAny(C.TFE_TensorHandleResolve(th.c, status)) })
	return shared, err
}

// adoptHandle takes ownership of a native handle, and returns nil for nil.
func adoptHandle(native *C.TFE_TensorHandle) *TensorHandle {
	if native == nil {
		return nil
	}
	view := C.TN_TensorHandleLayout(native)
	th := &TensorHandle{lifetime{open: true}, native, DataType(view._type), int64(view.num_bytes)}
	runtime.SetFinalizer(th, (*TensorHandle).Close)
	noteAllocation(th.bytes)
	return th
}

// handles adds all of them, and returns their native forms.
func (h *held) handles(handles []*TensorHandle, what string) ([]*C.TFE_TensorHandle, error) {
	natives := make([]*C.TFE_TensorHandle, len(handles))
	for i, handle := range handles {
		if handle == nil {
			return nil, errorf(InvalidArgument, "%s is nil", what)
		}
		if !h.add(&handle.lifetime) {
			return nil, errorf(FailedPrecondition, "%s is closed", what)
		}
		natives[i] = handle.c
	}
	return natives, nil
}
