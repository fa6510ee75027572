package tenon

// #include "bridge.h"
import "C"

import (
	"context"
	"runtime"
	"unsafe"
)

// Context runs ops eagerly: at once, and without a graph.
type Context struct {
	lifetime
	c     *C.TFE_Context
	queue queue
}

// ContextOptions configures a Context. A nil pointer means the defaults.
type ContextOptions struct {
	// Config is a serialised ConfigProto, as in SessionOptions.
	Config []byte
	// Async allows ops to finish later. They never do, so errors always come at once.
	Async bool
	// Threads, if positive, is the most threads that one op uses. The default is every core.
	Threads int
}

// NewContext returns a context.
func NewContext(options *ContextOptions) (*Context, error) {
	if options == nil {
		options = &ContextOptions{}
	}
	native := C.TFE_NewContextOptions()
	defer C.TFE_DeleteContextOptions(native)
	err := check(func(status *C.TF_Status) {
		C.TFE_ContextOptionsSetConfig(native, unsafe.Pointer(first(options.Config)), C.size_t(len(options.Config)), status)
	})
	if err != nil {
		return nil, err
	}
	if options.Async {
		C.TFE_ContextOptionsSetAsync(native, 1)
	}
	c := &Context{lifetime: lifetime{open: true}, queue: newQueue(0)}
	if err := check(func(status *C.TF_Status) { c.c = C.TFE_NewContext(native, status) }); err != nil {
		return nil, err
	}
	if options.Threads > 0 {
		C.TN_ContextSetThreads(c.c, cIndex(options.Threads))
	}
	runtime.SetFinalizer(c, (*Context).Close)
	return c, nil
}

// ListDevices returns the devices that the context has.
func (c *Context) ListDevices() ([]Device, error) {
	if !c.acquire() {
		return nil, errClosed("context")
	}
	defer c.release()
	return listDevices(func(status *C.TF_Status) *C.TF_DeviceList { return C.TFE_ContextListDevices(c.c, status) })
}

// Execute runs an op and returns its outputs. attrs is as in OpSpec, and may be nil. The tensors of a
// list argument follow one another in inputs; of several lists, all but one need their length in attrs.
func (c *Context) Execute(opType string, attrs map[string]any, inputs ...*TensorHandle) ([]*TensorHandle, error) {
	return c.ExecuteContext(context.Background(), opType, attrs, inputs...)
}

// ExecuteContext is Execute, and stops a loop or a function between two steps once ctx is done.
func (c *Context) ExecuteContext(ctx context.Context, opType string, attrs map[string]any, inputs ...*TensorHandle) ([]*TensorHandle, error) {
	if !c.acquire() {
		return nil, errClosed("context")
	}
	defer c.release()
	var open held
	defer open.release()
	natives, err := open.handles(inputs, "an input")
	if err != nil {
		return nil, err
	}
	prepared, err := c.prepare(opType, attrs)
	if err != nil {
		return nil, err
	}
	defer C.TN_DeletePreparedOp(prepared)

	// With too little room nothing runs, and the count says how much is needed.
	for room := 4; ; {
		results := make([]*C.TFE_TensorHandle, room)
		var count int
		err := c.queue.run(ctx, func(options *C.TN_RunOptions) *C.TF_Status {
			status := C.TF_NewStatus()
			count = int(C.TN_Execute(prepared, options, first(natives), C.int(len(natives)), first(results), C.int(room), status))
			return status
		})
		if count > room {
			room = count
			continue
		}
		if err != nil {
			return nil, err
		}
		outputs := make([]*TensorHandle, count)
		for i := range outputs {
			outputs[i] = adoptHandle(results[i])
		}
		return outputs, nil
	}
}

// Close frees the context once no tape or optimizer needs it. Handles outlive it. It always returns nil.
func (c *Context) Close() error {
	c.close(func() {
		runtime.SetFinalizer(c, nil)
		C.TFE_DeleteContext(c.c)
	})
	return nil
}

func (c *Context) use(call func(*C.TF_Status)) error {
	if c == nil {
		return errorf(InvalidArgument, "the context is nil")
	}
	return use(&c.lifetime, "context", call)
}

func (c *Context) prepare(opType string, attrs map[string]any) (prepared *C.TN_PreparedOp, err error) {
	var texts cStrings
	defer texts.free()
	var op *C.TFE_Op
	if err := check(func(status *C.TF_Status) { op = C.TFE_NewOp(c.c, texts.add(opType), status) }); err != nil {
		return nil, err
	}
	defer C.TFE_DeleteOp(op)
	for name, value := range attrs {
		if err := c.setAttr(op, name, texts.add(name), value); err != nil {
			return nil, err
		}
	}
	err = check(func(status *C.TF_Status) { prepared = C.TN_PrepareOp(op, status) })
	return prepared, err
}

func (c *Context) setAttr(op *C.TFE_Op, name string, cName *C.char, value any) error {
	if tensor, ok := value.(*Tensor); ok {
		var open held
		defer open.release()
		if err := open.tensor(tensor, name); err != nil {
			return err
		}
		return check(func(status *C.TF_Status) { C.TFE_OpSetAttrTensor(op, cName, tensor.c, status) })
	}
	encoded, functions, err := encodeAttr(name, value)
	if err != nil {
		return err
	}
	for _, f := range functions {
		if err := f.use(func(status *C.TF_Status) { C.TFE_ContextAddFunction(c.c, f.c, status) }); err != nil {
			return err
		}
	}
	return check(func(status *C.TF_Status) {
		C.TFE_OpSetAttrValueProto(op, cName, unsafe.Pointer(first(encoded)), C.size_t(len(encoded)), status)
	})
}
