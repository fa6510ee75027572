package tenon

import (
	"bytes"
	"reflect"
	"testing"
)

func placeholder(g *Graph, name string) Output {
	return must(g.AddOperation(OpSpec{Type: "Placeholder", Name: name, Attrs: map[string]any{"dtype": Float}})).Output(0)
}

func apply(g *Graph, opType, name string, inputs ...Input) Output {
	return must(g.AddOperation(OpSpec{Type: opType, Name: name, Input: inputs})).Output(0)
}

func TestAttributesSurviveExport(t *testing.T) {
	attrs := map[string]any{
		"_string": "a\x00b", "_empty": "", "_int": int64(-1 << 40), "_zero": int64(0), "_float": float32(0.25),
		"_bool": false, "_type": Half, "_shape": MakeShape(2, -1, 0), "_scalar": ScalarShape(), "_unknown": Shape{},
		"_strings": []string{"one", ""}, "_ints": []int64{1, -2}, "_floats": []float32{0.5}, "_bools": []bool{true, false},
		"_types": []DataType{Int32, String}, "_shapes": []Shape{MakeShape(2, -1), {}, ScalarShape()},
	}
	given := map[string]any{"_tensor": tensor("text"), "_tensors": []*Tensor{tensor([]int32{1})}, "_plain": []int{7}}
	for name, value := range attrs {
		given[name] = value
	}
	g := NewGraph()
	before := must(g.AddOperation(OpSpec{Type: "NoOp"}))
	must(g.AddOperation(OpSpec{Type: "NoOp", Name: "node", Attrs: given, Device: "/cpu:0", ControlDependencies: []*Operation{before}}))
	var def bytes.Buffer
	expectEqual(t, must(g.WriteTo(&def)), int64(def.Len()))
	expectEqual(t, bytes.Contains(def.Bytes(), []byte("^NoOp")), true)

	again := NewGraph()
	expectEqual(t, again.Import(def.Bytes(), ""), nil)
	node := again.Operation("node")
	for name, want := range attrs {
		expectEqual(t, must(node.Attr(name)), want)
	}
	expectEqual(t, must(node.Attr("_plain")), []int64{7})
	expectEqual(t, must(node.Attr("_tensor")).(*Tensor).Value(), "text")
	expectEqual(t, must(node.Attr("_tensors")).([]*Tensor)[0].Value(), []int32{1})
	expectEqual(t, node.Device() != "", true)
}

func TestBadOperationsAddNothing(t *testing.T) {
	g := NewGraph()
	x := placeholder(g, "x")
	for word, spec := range map[string]OpSpec{
		"Nonesuch":      {Type: "Nonesuch"},
		"'x'":           {Type: "Neg", Name: "x", Input: []Input{x}},
		"nil operation": {Type: "Neg", Input: []Input{Output{}}},
		"<nil>":         {Type: "Neg", Input: []Input{nil}},
		"another graph": {Type: "AddN", Input: []Input{OutputList{x, placeholder(NewGraph(), "y")}}},
		"control":       {Type: "NoOp", ControlDependencies: []*Operation{nil}},
		"float64":       {Type: "NoOp", Attrs: map[string]any{"_a": 0.5}},
		"is nil":        {Type: "NoOp", Attrs: map[string]any{"_a": (*Tensor)(nil)}},
		"function":      {Type: "NoOp", Attrs: map[string]any{"_a": []*Function{nil}}},
		"dtype":         {Type: "Placeholder", Attrs: map[string]any{"dtype": "float"}},
	} {
		_, err := g.AddOperation(spec)
		expectError(t, err, InvalidArgument, word)
	}
	expectEqual(t, len(g.Operations()), 1)
	expectEqual(t, must(g.Output("x:0")).Op.Name(), "x")
	for _, name := range []string{"x:1", "x:", "y"} {
		_, err := g.Output(name)
		expectError(t, err, NotFound, name)
	}
}

func TestAddGradients(t *testing.T) {
	g := NewGraph()
	x, weight := placeholder(g, "x"), placeholder(g, "weight")
	y := []Output{apply(g, "Square", "y", x)}
	plain := must(g.AddGradients("", y, []Output{x}, nil))
	weighted := must(g.AddGradients("weighted", y, []Output{x}, []Output{weight}))
	feeds := map[Output]*Tensor{x: tensor(float32(3)), weight: tensor(float32(10))}
	results := must(must(NewSession(g, nil)).Run(feeds, append(plain, weighted...), nil))
	expectEqual(t, []any{results[0].Value(), results[1].Value()}, []any{float32(6), float32(60)})

	_, err := g.AddGradients("weighted", y, []Output{x}, nil)
	expectError(t, err, InvalidArgument, "weighted")
	_, err = g.AddGradients("", y, []Output{x}, []Output{x, x})
	expectError(t, err, InvalidArgument, "dx has 2")
}

func TestPartialRun(t *testing.T) {
	g := NewGraph()
	a, b := placeholder(g, "a"), placeholder(g, "b")
	square := apply(g, "Square", "square", a)
	sum := apply(g, "AddN", "sum", OutputList{square, b})
	session := must(NewSession(g, nil))
	run := must(session.NewPartialRun([]Output{a, b}, []Output{square, sum}, nil))
	expectEqual(t, must(run.Run(map[Output]*Tensor{a: tensor(float32(3))}, []Output{square}, nil))[0].Value(), float32(9))
	expectEqual(t, must(run.Run(map[Output]*Tensor{b: tensor(float32(1))}, []Output{sum}, nil))[0].Value(), float32(10))

	unfinished := must(session.NewPartialRun([]Output{a}, []Output{square}, nil))
	session.Close()
	_, err := unfinished.Run(nil, nil, nil)
	expectError(t, err, FailedPrecondition, "session is closed")
	unfinished.Close()
	_, err = unfinished.Run(nil, nil, nil)
	expectError(t, err, FailedPrecondition, "partial run is closed")
}

func TestSessionHandles(t *testing.T) {
	g := NewGraph()
	x := placeholder(g, "x")
	kept := []Output{apply(g, "GetSessionHandle", "name", x), apply(g, "GetSessionHandleV2", "resource", x)}
	square := apply(g, "Square", "square", x)
	session := must(NewSession(g, nil))
	handles := must(session.Run(map[Output]*Tensor{x: tensor(float32(4))}, kept, nil))
	for _, handle := range []*Tensor{must(NewSessionHandle(handles[0].Value().(string))), handles[1]} {
		expectEqual(t, must(session.Run(map[Output]*Tensor{x: handle}, []Output{square}, nil))[0].Value(), float32(16))
	}
}

func TestDevicesAndOddments(t *testing.T) {
	expectEqual(t, must(must(NewSession(NewGraph(), nil)).ListDevices())[0].Type, "CPU")
	expectEqual(t, Device{"a", "CPU", 5}.String(), `(Device: name "a", type CPU, memory limit 5 bytes)`)
	expectEqual(t, TypeOf(Half, []int64{2, 3}), reflect.TypeOf([][]uint16{}))
	expectEqual(t, TypeOf(Resource, []int64{2}), nil)
	_, err := LoadLibrary("plugin.so")
	expectError(t, err, Unimplemented)
}
