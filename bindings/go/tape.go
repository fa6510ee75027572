package tenon

// #include <pthread.h>
// #include "bridge.h"
import "C"

import (
	"runtime"
	"sync"
)

// Tape records eager ops, and then differentiates them.
type Tape struct {
	lifetime
	c *C.TN_Tape

	turn      sync.Mutex
	recording bool
	thread    C.pthread_t // The one that records. Only Record's goroutine runs on it.
}

// TapeOptions configures a Tape. A nil pointer means the defaults.
type TapeOptions struct {
	// Persistent lets Gradient be called more than once.
	Persistent bool
	// IgnoreVariables keeps the tape from watching each variable that is read.
	IgnoreVariables bool
}

// Gradient is absent if Values is nil, and dense if Indices is. Otherwise it is zeros of DenseShape,
// with Values[i] added to the row Indices[i].
type Gradient struct {
	Values, Indices, DenseShape *TensorHandle
}

// Close closes the gradient's handles. It always returns nil.
func (g Gradient) Close() error {
	g.Values.Close()
	g.Indices.Close()
	return g.DenseShape.Close()
}

// NewTape returns an empty tape.
func (c *Context) NewTape(options *TapeOptions) (*Tape, error) {
	if options == nil {
		options = &TapeOptions{}
	}
	t := &Tape{lifetime: lifetime{open: true}}
	err := c.use(func(status *C.TF_Status) {
		t.c = C.TN_NewTape(c.c, C.bool(options.Persistent), C.bool(!options.IgnoreVariables), status)
	})
	if err != nil {
		return nil, err
	}
	runtime.SetFinalizer(t, (*Tape).Close)
	return t, nil
}

// Record calls compute, and records the ops that this goroutine executes meanwhile on what the tape
// watches. Those of other goroutines are not recorded, even if compute started them. Tapes nest, and
// one that records while another computes gradients gives higher orders.
func (t *Tape) Record(compute func() error) error {
	runtime.LockOSThread() // The library keeps its tapes by thread.
	defer runtime.UnlockOSThread()
	err := t.use(func(status *C.TF_Status) {
		if C.TN_TapeBegin(t.c, status); C.TF_GetCode(status) == C.TF_OK {
			t.recording, t.thread = true, C.pthread_self()
		}
	})
	if err != nil {
		return err
	}
	defer t.use(func(*C.TF_Status) {
		C.TN_TapeEnd(t.c, nil) // Gradient may have ended it.
		t.recording = false
	})
	return compute()
}

// Watch makes the tape record what is computed from these very handles.
func (t *Tape) Watch(handles ...*TensorHandle) error {
	var open held
	defer open.release()
	natives, err := open.handles(handles, "a tensor to watch")
	for i := 0; err == nil && i < len(natives); i++ {
		err = t.use(func(status *C.TF_Status) { C.TN_TapeWatch(t.c, natives[i], status) })
	}
	return err
}

// Gradient returns the gradient of the sum of target's elements for each of sources: watched handles,
// or those of variables. One that is not watched, or that target does not depend on, gets none.
func (t *Tape) Gradient(target *TensorHandle, sources ...*TensorHandle) ([]Gradient, error) {
	var open held
	defer open.release()
	targets, err := open.handles([]*TensorHandle{target}, "the target")
	if err != nil {
		return nil, err
	}
	natives, err := open.handles(sources, "a source")
	if err != nil {
		return nil, err
	}
	results := make([]C.TN_EagerGradient, len(sources))
	err = t.use(func(status *C.TF_Status) {
		C.TN_TapeGradient(t.c, &targets[0], nil, 1, first(natives), C.int(len(natives)), first(results), status)
	})
	if err != nil {
		return nil, err
	}
	gradients := make([]Gradient, len(results))
	for i, result := range results {
		gradients[i] = Gradient{adoptHandle(result.values), adoptHandle(result.indices), adoptHandle(result.dense_shape)}
	}
	return gradients, nil
}

// Close frees the record. It always returns nil.
func (t *Tape) Close() error {
	t.close(func() {
		runtime.SetFinalizer(t, nil)
		C.TN_DeleteTape(t.c)
	})
	return nil
}

func (t *Tape) use(call func(*C.TF_Status)) error {
	t.turn.Lock()
	defer t.turn.Unlock()
	if t.recording && C.pthread_equal(t.thread, C.pthread_self()) == 0 {
		return errorf(FailedPrecondition, "the tape is recording on another goroutine")
	}
	return use(&t.lifetime, "tape", call)
}
