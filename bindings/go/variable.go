package tenon

// #include "bridge.h"
import "C"

// Variable is a tensor that eager ops and optimizers can change.
type Variable struct {
	context *Context
	handle  *TensorHandle
	dtype   DataType
}

// TensorFlow's word for a resource that only its handles can reach, and that goes with them.
const anonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

// NewVariable returns a variable that has the type, the shape and the value of initial.
func (c *Context) NewVariable(initial *TensorHandle) (*Variable, error) {
	if initial == nil {
		return nil, errorf(InvalidArgument, "the initial value is nil")
	}
	dims, err := initial.Shape()
	if err != nil {
		return nil, err
	}
	handles, err := c.Execute("VarHandleOp", map[string]any{"dtype": initial.dtype, "shape": MakeShape(dims...), "shared_name": anonymous})
	if err != nil {
		return nil, err
	}
	v := &Variable{c, handles[0], initial.dtype}
	if _, err := c.Execute("AssignVariableOp", nil, v.handle, initial); err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}

// Read returns the present value. The tapes that are recording start to watch the variable.
func (v *Variable) Read() (*TensorHandle, error) {
	values, err := v.context.Execute("ReadVariableOp", map[string]any{"dtype": v.dtype}, v.Handle())
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

// Assign replaces the value by one of the same type and shape.
func (v *Variable) Assign(value *TensorHandle) error {
	_, err := v.context.Execute("AssignVariableOp", map[string]any{"dtype": v.dtype, "validate_shape": true}, v.handle, value)
	return err
}

// Handle returns the resource, for ops such as ResourceGather and for Tape.Gradient. The variable owns
// it. The tapes that are recording start to watch the variable.
func (v *Variable) Handle() *TensorHandle {
	if v == nil {
		return nil
	}
	if v.handle != nil && v.handle.acquire() {
		defer v.handle.release()
		C.TN_TapesNoteVariable(v.handle.c, nil)
	}
	return v.handle
}

// Close frees the variable once no tape or optimizer needs it. It always returns nil.
func (v *Variable) Close() error { return v.handle.Close() }

func handlesOf(variables []*Variable) []*TensorHandle {
	handles := make([]*TensorHandle, len(variables))
	for i, v := range variables {
		if v != nil {
			handles[i] = v.handle
		}
	}
	return handles
}
