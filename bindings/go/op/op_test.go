package op_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	tf "tenon"
	"tenon/op"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expectEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func constant(s *op.Scope, value any) tf.Output { return op.Const(s.SubScope("constant"), value) }

func values(session *tf.Session, fetches ...tf.Output) (values []any) {
	for _, result := range must(session.Run(nil, fetches, nil)) {
		values = append(values, result.Value())
	}
	return values
}

func sessionOn(s *op.Scope) *tf.Session { return must(tf.NewSession(must(s.Finalize()), nil)) }

func TestNamesAndDevices(t *testing.T) {
	root := op.NewScope()
	x, taken, again := root.SubScope("x"), root.SubScope("x_1"), root.SubScope("x")
	for want, s := range map[string]*op.Scope{"NoOp": root, "x/NoOp": x, "x_1/NoOp": taken, "x_2/NoOp": again, "x/x/NoOp": x.SubScope("x")} {
		expectEqual(t, op.NoOp(s).Name(), want)
	}
	placed := root.WithDevice("/device:CPU:0")
	expectEqual(t, constant(placed, true).Op.Device(), "/device:CPU:0")
	expectEqual(t, constant(placed.WithDevice(""), true).Op.Device(), "")
}

func TestTheFirstErrorIsKept(t *testing.T) {
	root := op.NewScope()
	sub := root.SubScope("sub")
	x := op.Const(sub, float32(1))
	expectEqual(t, op.Const(sub, float32(2)), tf.Output{})
	expectEqual(t, op.Unpack(root, x, 2), []tf.Output(nil))
	expectEqual(t, op.NoOp(root), (*tf.Operation)(nil))
	_, err := root.Finalize()
	expectEqual(t, errors.Is(err, tf.InvalidArgument) && strings.Contains(err.Error(), "SubScope"), true)

	finished := op.NewScope()
	must(finished.Finalize())
	expectEqual(t, errors.Is(finished.SubScope("late").Err(), tf.FailedPrecondition), true)
}

func TestListsAndOptionalAttributes(t *testing.T) {
	s := op.NewScope()
	row := constant(s, [][]float32{{3, 1}})
	halves := op.Split(s, constant(s, int32(1)), op.MatMul(s, row, row, op.MatMulTransposeA(true)), 2)
	joined := op.ConcatV2(s, halves, constant(s, int32(0)))
	unique, positions := op.Unique(s, op.Squeeze(s, joined), op.UniqueOutIdx(tf.Int64))
	indices, rows, shapes := op.SparseSplit(s, constant(s, int64(0)), constant(s, [][]int64{{0}, {3}}), constant(s, []string{"a", "b"}), constant(s, []int64{4}), 2)
	expectEqual(t, values(sessionOn(s), unique, positions, indices[1], rows[1], shapes[0]),
		[]any{[]float32{9, 3, 1}, []int64{0, 1, 1, 2}, [][]int64{{1}}, []string{"b"}, []int64{2}})
}

func TestControlDependencies(t *testing.T) {
	s := op.NewScope()
	variable := op.VarHandleOp(s, tf.Int32, tf.ScalarShape())
	assigned := s.WithControlDependencies(op.AssignVariableOp(s, variable, constant(s, int32(4))))
	added := assigned.WithControlDependencies(op.AssignAddVariableOp(assigned, variable, constant(s, int32(1))))
	read := op.ReadVariableOp(added, variable, tf.Int32)
	expectEqual(t, values(sessionOn(s), read), []any{int32(5)})
}

func TestGradients(t *testing.T) {
	s := op.NewScope()
	x := []tf.Output{constant(s, 3.0)}
	y := []tf.Output{op.Square(s, x[0])}
	plain, weighted := op.Gradients(s, y, x), op.Gradients(s.SubScope("weighted"), y, x, constant(s, 10.0))
	expectEqual(t, strings.HasPrefix(weighted[0].Op.Name(), "weighted/Gradients/"), true)
	graph := must(s.Finalize())
	expectEqual(t, values(must(tf.NewSession(graph, nil)), plain[0], weighted[0]), []any{6.0, 60.0})

	placed := op.NewScopeWithGraph(graph).SubScope("placed").WithDevice("/cpu:0")
	op.Gradients(placed, y, x)
	expectEqual(t, errors.Is(placed.Err(), tf.InvalidArgument), true)
}

func TestFunctionsAsAttributes(t *testing.T) {
	function := func(name string, body func(*op.Scope, tf.Output) tf.Output) *tf.Function {
		s := op.NewScope()
		x := op.Placeholder(s, tf.Int32)
		y := body(s, x)
		return must(must(s.Finalize()).ToFunction(name, []tf.Output{x}, []tf.Output{y}))
	}
	small := function("small", func(s *op.Scope, x tf.Output) tf.Output { return op.Less(s, x, constant(s, int32(100))) })
	square, negate := function("square", op.Square), function("negate", op.Neg)
	s := op.NewScope()
	grown := op.While(s, []tf.Output{constant(s, int32(2))}, small, square)
	chosen := op.Case(s, constant(s, int32(1)), grown, []tf.DataType{tf.Int32}, []*tf.Function{square, negate})
	expectEqual(t, values(sessionOn(s), chosen...), []any{int32(-256)})
}

// growingTable is a table of two floats a key, with Adagrad's accumulator as its slot.
type growingTable struct {
	rows, accumulator tf.Output
	initialize        *tf.Operation
}

func newGrowingTable(s *op.Scope) growingTable {
	create := func(s *op.Scope, name string, primary *tf.Output, initial float32) (tf.Output, *tf.Operation) {
		s = s.SubScope(name)
		handle := op.KvVarHandleOp(s, tf.Float, tf.MakeShape(2), op.KvVarHandleOpSharedName(name))
		if primary == nil {
			primary = &handle
		}
		return handle, op.InitializeKvVariableV2Op(s, handle, *primary, constant(s, [][]float32{{initial, initial}}), constant(s, int64(-1)), tf.MakeShape(2))
	}
	rows, first := create(s, "rows", nil, 1)
	accumulator, second := create(s.WithControlDependencies(first), "accumulator", &rows, 7)
	return growingTable{rows, accumulator, second}
}

func TestAGrowingTable(t *testing.T) {
	s := op.NewScope()
	table := newGrowingTable(s)
	keys := op.Placeholder(s, tf.Int64)
	found := op.KvResourceGather(s, table.rows, keys, constant(s, float32(0)))
	train := op.KvResourceSparseApplyAdagrad(s, table.rows, table.accumulator, constant(s, float32(1)),
		constant(s, [][]float32{{3, 0}, {0, -3}}), keys, constant(s, int64(1)))
	stored, _, _, _ := op.KvResourceExport(s, table.rows, tf.Int64, tf.Float)
	session := sessionOn(s)
	feed := func(values ...int64) map[tf.Output]*tf.Tensor {
		return map[tf.Output]*tf.Tensor{keys: must(tf.FromSlice(values))}
	}

	must(session.Run(nil, nil, []*tf.Operation{table.initialize}))
	must(session.Run(feed(1<<50, -7), nil, []*tf.Operation{train}))
	// A trained element moves by 3 / sqrt(7 + 3 * 3), and an unseen key has the initial row.
	expectEqual(t, must(session.Run(feed(-7, 5, 1<<50), []tf.Output{found}, nil))[0].Value(), [][]float32{{1, 1.75}, {1, 1}, {0.25, 1}})
	expectEqual(t, len(values(session, stored)[0].([]int64)), 2)
}
