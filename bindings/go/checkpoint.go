package tenon

// #include "bridge.h"
import "C"

import (
	"runtime"
	"sync"
)

// Checkpoint is an open checkpoint, in either of TensorFlow's formats. A later save to its prefix
// does not disturb it.
type Checkpoint struct {
	lifetime
	c       *C.TN_Checkpoint
	tensors []TensorInfo
	turn    sync.Mutex
}

// OpenCheckpoint opens the checkpoint at a prefix, such as a SavedModel's "variables/variables".
func OpenCheckpoint(prefix string) (*Checkpoint, error) {
	c := &Checkpoint{lifetime: lifetime{open: true}}
	if err := withPath(prefix, func(prefix *C.char, status *C.TF_Status) { c.c = C.TN_OpenCheckpoint(prefix, status) }); err != nil {
		return nil, err
	}
	c.tensors = make([]TensorInfo, C.TN_CheckpointCount(c.c))
	for i := range c.tensors {
		stored := C.TN_CheckpointAt(c.c, C.int(i))
		c.tensors[i] = TensorInfo{C.GoString(stored.name), DataType(stored._type), shapeFromC(stored.dims, stored.num_dims)}
	}
	runtime.SetFinalizer(c, (*Checkpoint).Close)
	return c, nil
}

// LatestCheckpoint returns the prefix that a directory's file "checkpoint" calls the latest. If there
// is none, the code is NotFound.
func LatestCheckpoint(directory string) (prefix string, err error) {
	err = withPath(directory, func(directory *C.char, status *C.TF_Status) {
		prefix = takeString(C.TN_LatestCheckpoint(directory, nil, status))
	})
	if err == nil && prefix == "" {
		err = errorf(NotFound, "there is no checkpoint in %q", directory)
	}
	return prefix, err
}

// Tensors lists what is stored, in order of name. A tensor that was saved in slices appears once.
func (c *Checkpoint) Tensors() []TensorInfo { return append([]TensorInfo{}, c.tensors...) }

// Read returns a stored tensor, whose checksum it verifies.
func (c *Checkpoint) Read(name string) (tensor *Tensor, err error) {
	var texts cStrings
	defer texts.free()
	c.turn.Lock()
	defer c.turn.Unlock()
	err = use(&c.lifetime, "checkpoint", func(status *C.TF_Status) {
		tensor = adoptIfAny(C.TN_CheckpointRead(c.c, texts.add(name), nil, status))
	})
	return tensor, err
}

// Close closes the checkpoint's files. It always returns nil.
func (c *Checkpoint) Close() error {
	c.close(func() {
		runtime.SetFinalizer(c, nil)
		C.TN_DeleteCheckpoint(c.c)
	})
	return nil
}

// SaveCheckpoint writes eager variables under their keys, atomically. It takes several maps, so that
// Optimizer.State can join a model's own.
func SaveCheckpoint(prefix string, variables ...map[string]*Variable) error {
	var items []C.TN_SavedItem
	free, err := eachResource(variables, func(name *C.char, handle *C.TF_Tensor) {
		items = append(items, C.TN_SavedItem{name: name, value: handle})
	})
	defer free()
	if err != nil {
		return err
	}
	return withPath(prefix, func(prefix *C.char, status *C.TF_Status) {
		C.TN_SaveCheckpoint(prefix, first(items), C.int(len(items)), nil, status)
	})
}

// RestoreCheckpoint gives every variable the value under its key. If one is missing or has another
// type or shape, it changes none.
func RestoreCheckpoint(prefix string, variables ...map[string]*Variable) error {
	var targets []C.TN_RestoreTarget
	free, err := eachResource(variables, func(name *C.char, handle *C.TF_Tensor) {
		targets = append(targets, C.TN_RestoreTarget{name: name, handle: handle})
	})
	defer free()
	if err != nil {
		return err
	}
	checkpoint, err := OpenCheckpoint(prefix)
	if err != nil {
		return err
	}
	defer checkpoint.Close()
	var restore *C.TN_Restore
	err = check(func(status *C.TF_Status) {
		restore = C.TN_PrepareRestore(checkpoint.c, first(targets), C.int(len(targets)), false, status)
	})
	if err != nil {
		return err
	}
	defer C.TN_DeleteRestore(restore)
	return check(func(status *C.TF_Status) { C.TN_CommitRestore(restore, status) })
}

// eachResource visits the variables in order of key. What visit gets lasts until free is called,
// which the caller does after a failure too.
func eachResource(groups []map[string]*Variable, visit func(name *C.char, handle *C.TF_Tensor)) (free func(), err error) {
	var texts cStrings
	var tensors []*Tensor
	free = func() {
		texts.free()
		for _, tensor := range tensors {
			tensor.Close()
		}
	}
	for _, variables := range groups {
		for _, name := range sortedKeys(variables) {
			if variables[name] == nil {
				return free, errorf(InvalidArgument, "variable %q is nil", name)
			}
			handle, err := variables[name].handle.resolve()
			if err != nil {
				return free, err
			}
			tensors = append(tensors, handle)
			visit(texts.add(name), handle.c)
		}
	}
	return free, nil
}
