package tenon

// #include "bridge.h"
import "C"

import "runtime"

// Function is a graph with arguments and results, for the attributes of ops such as If, While and
// PartitionedCall. Giving one as an attribute adds it to that graph or context.
type Function struct {
	lifetime
	c    *C.TF_Function
	name string
}

// ToFunction copies the whole graph into a function, whose arguments take the place of inputs, usually
// placeholders. Different functions that meet in a graph need different names.
func (g *Graph) ToFunction(name string, inputs, outputs []Output) (*Function, error) {
	if !g.acquire() {
		return nil, errClosed("graph")
	}
	defer g.release()
	arguments, err := g.nativeOutputs(inputs, "an input")
	if err != nil {
		return nil, err
	}
	results, err := g.nativeOutputs(outputs, "an output")
	if err != nil {
		return nil, err
	}
	var texts cStrings
	defer texts.free()
	f := &Function{lifetime: lifetime{open: true}, name: name}
	err = check(func(status *C.TF_Status) {
		f.c = C.TF_GraphToFunction(g.c, texts.add(name), 0, -1, nil, C.int(len(arguments)), first(arguments),
			C.int(len(results)), first(results), nil, nil, nil, status)
	})
	if err != nil {
		return nil, err
	}
	runtime.SetFinalizer(f, (*Function).Close)
	return f, nil
}

// AddFunction adds f and all that it calls, so that its name can be an operation's type.
func (g *Graph) AddFunction(f *Function) error {
	if !g.acquire() {
		return errClosed("graph")
	}
	defer g.release()
	return f.use(func(status *C.TF_Status) { C.TN_GraphAddFunction(g.c, f.c, status) })
}

// Name returns the function's name.
func (f *Function) Name() string {
	if f == nil {
		return ""
	}
	return f.name
}

// Close frees the function. Graphs and contexts that have it keep it. It always returns nil.
func (f *Function) Close() error {
	f.close(func() {
		runtime.SetFinalizer(f, nil)
		C.TF_DeleteFunction(f.c)
	})
	return nil
}

func (f *Function) use(call func(*C.TF_Status)) error {
	if f == nil {
		return errorf(InvalidArgument, "the function is nil")
	}
	return use(&f.lifetime, "function", call)
}
