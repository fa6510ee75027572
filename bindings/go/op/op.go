package op

import tf "tenon"

// Const adds a constant. value is a *tf.Tensor, or anything that tf.NewTensor takes.
func Const(scope *Scope, value any) (output tf.Output) {
	if scope.Err() != nil {
		return output
	}
	tensor, ok := value.(*tf.Tensor)
	if !ok || tensor == nil {
		var err error
		if tensor, err = tf.NewTensor(value); err != nil {
			scope.UpdateErr("Const", err)
			return output
		}
		defer tensor.Close()
	}
	return scope.add("Const", attrs{"dtype": tensor.DataType(), "value": tensor}).next()
}

// Gradients adds the derivatives of the sum of y with respect to each of x, under the name
// "Gradients". dx, if given, has a weight for each of y. The scope must have no device and no control
// dependencies.
func Gradients(scope *Scope, y []tf.Output, x []tf.Output, dx ...tf.Output) (output []tf.Output) {
	if scope.device != "" || len(scope.controls) > 0 {
		scope.UpdateErr("Gradients", &tf.Error{Code: tf.InvalidArgument, Message: "the scope has a device or control dependencies"})
	}
	if scope.Err() != nil {
		return nil
	}
	output, err := scope.shared.graph.AddGradients(scope.prefix+"Gradients", y, x, dx)
	scope.UpdateErr("Gradients", err)
	return output
}

type attrs map[string]any

func with[Option ~func(attrs)](required attrs, options []Option) attrs {
	for _, option := range options {
		option(required)
	}
	return required
}

func set(name string, value any) func(attrs) { return func(a attrs) { a[name] = value } }

// added hands out a new operation's outputs in order, or zero values if adding it failed.
type added struct {
	scope *Scope
	op    *tf.Operation
	taken int
}

func (s *Scope) add(opType string, attributes attrs, inputs ...tf.Input) *added {
	return &added{scope: s, op: s.AddOperation(tf.OpSpec{Type: opType, Input: inputs, Attrs: attributes})}
}

func (a *added) next() tf.Output {
	if a.op == nil {
		return tf.Output{}
	}
	a.taken++
	return a.op.Output(a.taken - 1)
}

func (a *added) nextList(name string) []tf.Output {
	if a.op == nil {
		return nil
	}
	size, err := a.op.OutputListSize(name)
	if err != nil {
		a.scope.UpdateErr(a.op.Type(), err)
		return nil
	}
	list := make([]tf.Output, size)
	for i := range list {
		list[i] = a.next()
	}
	return list
}
