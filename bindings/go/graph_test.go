package tenon

import (
	"os"
	"testing"
)

func TestInspectGraph(t *testing.T) {
	graph := frozenGraph(t)
	expectEqual(t, len(graph.Operations()), 5)
	expectEqual(t, graph.Operation("missing") == nil, true)

	product := graph.Operation("product")
	expectEqual(t, []any{product.Name(), product.Type(), product.Device(), product.NumInputs(), product.NumOutputs()},
		[]any{"product", "MatMul", "/device:CPU:0", 2, 1})
	expectEqual(t, must(product.OutputListSize("product")), 1)
	expectEqual(t, product.Output(0).DataType(), Float)
	expectEqual(t, product.Output(0).Shape(), MakeShape(-1, 2))
	expectEqual(t, product.Output(1<<32).Shape(), Shape{})

	consumers := product.Output(0).Consumers()
	expectEqual(t, len(consumers), 2)
	expectEqual(t, consumers[1].Op.Name(), "y")
	expectEqual(t, consumers[1].DataType(), Float)
	expectEqual(t, consumers[1].Producer().Op.Name(), "product")
}

func TestAttr(t *testing.T) {
	graph := frozenGraph(t)
	y := graph.Operation("y")
	for name, want := range map[string]any{
		"N":        int64(3),
		"T":        Float,
		"_string":  "a\x00b",
		"_float":   float32(0.25),
		"_strings": []string{"one", "", "three"},
		"_ints":    []int64{1, -2, 1 << 40},
		"_floats":  []float32{0.5, 1.5},
		"_bools":   []bool{true, false},
		"_types":   []DataType{Int32, String},
		"_shapes":  []Shape{MakeShape(2, -1), {}, ScalarShape()},
	} {
		expectEqual(t, must(y.Attr(name)), want)
	}
	expectEqual(t, must(y.Attr("_tensors")).([]*Tensor)[1].Value(), "text")
	expectEqual(t, must(graph.Operation("w").Attr("value")).(*Tensor).Value(), [][]float32{{1, 2}, {3, 4}})
	expectEqual(t, must(graph.Operation("x").Attr("shape")), MakeShape(-1, 2))
	expectEqual(t, must(graph.Operation("product").Attr("transpose_a")), false)
	_, err := y.Attr("missing")
	expectError(t, err, InvalidArgument, "missing")
}

func TestImportWithInputMapping(t *testing.T) {
	graph := frozenGraph(t)
	def := must(os.ReadFile(models + "frozen.pb"))
	options := GraphImportOptions{Prefix: "again", Device: "/device:CPU:1"}
	options.AddInputMapping("x", 0, graph.Operation("y").Output(0))
	expectEqual(t, graph.ImportWithOptions(def, options), nil)
	expectEqual(t, graph.Operation("again/y").Device(), "/device:CPU:1")

	session := must(NewSession(graph, nil))
	defer session.Close()
	feeds := map[Output]*Tensor{graph.Operation("x").Output(0): tensor([][]float32{{1, 0}})}
	results := must(session.Run(feeds, []Output{graph.Operation("again/y").Output(0)}, nil))
	expectEqual(t, results[0].Value(), [][]float32{{33, 48}})

	expectError(t, NewGraph().ImportWithOptions(def, options), InvalidArgument, "another graph")
}

func TestFailedImportAddsNothing(t *testing.T) {
	graph := frozenGraph(t)
	expectError(t, graph.Import([]byte("not a graph"), ""), InvalidArgument)
	expectError(t, graph.Import(must(os.ReadFile(models+"frozen.pb")), ""), InvalidArgument)
	expectEqual(t, len(graph.Operations()), 5)
}

func TestClosedGraph(t *testing.T) {
	graph := frozenGraph(t)
	y := graph.Operation("y")
	expectEqual(t, graph.Close(), nil)
	expectEqual(t, graph.Close(), nil)
	expectEqual(t, graph.Operation("y") == nil, true)
	expectEqual(t, y.Name(), "")
	expectEqual(t, y.Output(0).Shape(), Shape{})
	expectError(t, graph.Import(nil, ""), FailedPrecondition, "closed")
	_, err := y.Attr("N")
	expectError(t, err, FailedPrecondition, "closed")
	_, err = NewSession(graph, nil)
	expectError(t, err, FailedPrecondition, "closed")
}
