package tenon

// #include "bridge.h"
import "C"

import (
	"io"
	"runtime"
	"strconv"
	"strings"
	"unsafe"
)

// Graph is a computation: operations, and the tensors that flow between them.
type Graph struct {
	lifetime
	c *C.TF_Graph
}

// GraphImportOptions says how ImportWithOptions adds operations to a graph.
type GraphImportOptions struct {
	// Prefix goes before every imported name, with a slash.
	Prefix string
	// Device is given to the operations that name none.
	Device string

	mappings []inputMapping
}

type inputMapping struct {
	source      string
	index       int
	replacement Output
}

// AddInputMapping makes imported operations that read src:srcIndex read dst, from the graph.
func (o *GraphImportOptions) AddInputMapping(src string, srcIndex int, dst Output) {
	o.mappings = append(o.mappings, inputMapping{src, srcIndex, dst})
}

// NewGraph returns an empty graph.
func NewGraph() *Graph {
	g := &Graph{lifetime: lifetime{open: true}, c: C.TF_NewGraph()}
	runtime.SetFinalizer(g, (*Graph).Close)
	return g
}

// Import adds the operations of a serialised GraphDef, with prefix before their names.
func (g *Graph) Import(def []byte, prefix string) error {
	return g.ImportWithOptions(def, GraphImportOptions{Prefix: prefix})
}

// ImportWithOptions adds the operations of a serialised GraphDef. On failure it adds none.
func (g *Graph) ImportWithOptions(def []byte, options GraphImportOptions) error {
	if !g.acquire() {
		return errClosed("graph")
	}
	defer g.release()
	var texts cStrings
	defer texts.free()
	native := C.TF_NewImportGraphDefOptions()
	defer C.TF_DeleteImportGraphDefOptions(native)
	C.TF_ImportGraphDefOptionsSetPrefix(native, texts.add(options.Prefix))
	C.TF_ImportGraphDefOptionsSetDefaultDevice(native, texts.add(options.Device))
	for _, m := range options.mappings {
		if err := g.requireOwn(m.replacement.Op, "the replacement for "+m.source); err != nil {
			return err
		}
		C.TF_ImportGraphDefOptionsAddInputMapping(native, texts.add(m.source), C.int(m.index), m.replacement.c())
	}
	buffer := C.TF_NewBufferFromString(unsafe.Pointer(first(def)), C.size_t(len(def)))
	defer C.TF_DeleteBuffer(buffer)
	return check(func(status *C.TF_Status) { C.TF_GraphImportGraphDef(g.c, buffer, native, status) })
}

// WriteTo writes the graph as a serialised GraphDef.
func (g *Graph) WriteTo(w io.Writer) (int64, error) {
	if !g.acquire() {
		return 0, errClosed("graph")
	}
	buffer := C.TF_NewBuffer()
	defer C.TF_DeleteBuffer(buffer)
	err := check(func(status *C.TF_Status) { C.TF_GraphToGraphDef(g.c, buffer, status) })
	g.release()
	if err != nil {
		return 0, err
	}
	// A copy, for the writer might keep it.
	written, err := w.Write(append([]byte{}, unsafe.Slice((*byte)(buffer.data), buffer.length)...))
	return int64(written), err
}

// Output returns the tensor with a name such as "dense/BiasAdd:0", as in TensorInfo. A name without
// an index means the operation's first output.
func (g *Graph) Output(name string) (Output, error) {
	node, number, hasIndex := strings.Cut(name, ":")
	if !hasIndex {
		number = "0"
	}
	op := g.Operation(node)
	index, err := strconv.Atoi(number)
	if err != nil || index < 0 || index >= op.NumOutputs() {
		return Output{}, errorf(NotFound, "the graph has no tensor named %q", name)
	}
	return op.Output(index), nil
}

// Operation returns the operation of that name, or nil if there is none.
func (g *Graph) Operation(name string) *Operation {
	if !g.acquire() {
		return nil
	}
	defer g.release()
	var texts cStrings
	defer texts.free()
	return g.wrap(C.TF_GraphOperationByName(g.c, texts.add(name)))
}

// Operations returns all the operations, in order of creation.
func (g *Graph) Operations() []Operation {
	if !g.acquire() {
		return nil
	}
	defer g.release()
	var operations []Operation
	var position C.size_t
	for {
		next := C.TF_GraphNextOperation(g.c, &position)
		if next == nil {
			return operations
		}
		operations = append(operations, Operation{next, g})
	}
}

// Close frees the graph once no session needs it. Sessions keep running the operations that the
// caller has already looked up. It always returns nil.
func (g *Graph) Close() error {
	g.close(func() {
		runtime.SetFinalizer(g, nil)
		C.TF_DeleteGraph(g.c)
	})
	return nil
}

func (g *Graph) wrap(operation *C.TF_Operation) *Operation {
	if operation == nil {
		return nil
	}
	return &Operation{operation, g}
}

// requireOwn keeps pointers into other graphs, which may have been freed, from reaching C.
func (g *Graph) requireOwn(op *Operation, what string) error {
	if op == nil {
		return errorf(InvalidArgument, "%s has a nil operation; Graph.Operation returns nil for a name that the graph lacks", what)
	}
	if op.graph != g {
		return errorf(InvalidArgument, "%s is operation %q of another graph", what, op.Name())
	}
	return nil
}

// nativeOutputs checks that all of outputs are the graph's.
func (g *Graph) nativeOutputs(outputs []Output, what string) ([]C.TF_Output, error) {
	natives := make([]C.TF_Output, len(outputs))
	for i, output := range outputs {
		if err := g.requireOwn(output.Op, what); err != nil {
			return nil, err
		}
		natives[i] = output.c()
	}
	return natives, nil
}

// nativeOperations checks that all of ops are the graph's.
func (g *Graph) nativeOperations(ops []*Operation, what string) ([]*C.TF_Operation, error) {
	natives := make([]*C.TF_Operation, len(ops))
	for i, op := range ops {
		if err := g.requireOwn(op, what); err != nil {
			return nil, err
		}
		natives[i] = op.c
	}
	return natives, nil
}
