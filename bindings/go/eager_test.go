package tenon

import (
	"math"
	"path/filepath"
	"sync"
	"testing"
)

func constant(value any) *TensorHandle { return must(Constant(value)) }

func execute(c *Context, opType string, inputs ...*TensorHandle) *TensorHandle {
	return must(c.Execute(opType, nil, inputs...))[0]
}

func TestTensorHandle(t *testing.T) {
	c := must(NewContext(&ContextOptions{Async: true, Threads: 1}))
	device := must(c.ListDevices())[0].Name
	source := tensor([][]float32{{1, 2}})
	handle := must(must(NewTensorHandle(source)).CopyToDevice(c, device))
	expectEqual(t, []any{handle.DataType(), must(handle.Shape()), must(handle.DeviceName()), must(handle.BackingDeviceName())},
		[]any{Float, []int64{1, 2}, device, device})
	for _, other := range []*Tensor{source, must(handle.ToTensor())} {
		must(View[float32](other))[0] = 9
		other.Close()
	}
	c.Close()
	expectEqual(t, handle.Value(), [][]float32{{1, 2}})
	expectEqual(t, must(must(NewTensorHandle(tensor("text"))).ToTensor()).Value(), "text")

	_, err := c.Execute("Neg", nil, handle)
	expectError(t, err, FailedPrecondition, "context is closed")
	handle.Close()
	_, err = handle.ToTensor()
	expectError(t, err, FailedPrecondition, "closed")
	_, err = NewContext(&ContextOptions{Config: []byte{0xff}})
	expectError(t, err, InvalidArgument)
}

func TestExecute(t *testing.T) {
	c := must(NewContext(nil))
	x := constant([]float32{1, 2, 3, 4, 5, 6})
	parts := must(c.Execute("Unpack", map[string]any{"num": 6}, x))
	expectEqual(t, execute(c, "AddN", parts...).Value(), float32(21))
	expectEqual(t, must(c.Execute("Const", map[string]any{"dtype": String, "value": tensor("a")}))[0].Value(), "a")

	body := NewGraph()
	argument := placeholder(body, "x")
	square := must(body.ToFunction("square", []Output{argument}, []Output{apply(body, "Square", "y", argument)}))
	called := must(c.Execute("PartitionedCall", map[string]any{"f": square, "Tout": []DataType{Float}}, parts[2]))
	expectEqual(t, called[0].Value(), float32(9))

	_, err := c.Execute("Nonesuch", nil)
	expectError(t, err, NotFound, "Nonesuch")
	_, err = c.Execute("Neg", nil, nil)
	expectError(t, err, InvalidArgument, "nil")
	_, err = c.Execute("AddV2", nil, x, constant([]float32{1, 2}))
	expectError(t, err, InvalidArgument)
}

func TestNestedTapes(t *testing.T) {
	c := must(NewContext(nil))
	x, unused := constant(float32(3)), constant(float32(1))
	outer, inner := must(c.NewTape(nil)), must(c.NewTape(&TapeOptions{Persistent: true}))
	var slope *TensorHandle
	expectEqual(t, outer.Record(func() error {
		outer.Watch(x)
		inner.Watch(x, unused)
		var cube *TensorHandle
		inner.Record(func() error {
			cube = execute(c, "Mul", execute(c, "Square", x), x)
			return nil
		})
		expectEqual(t, must(inner.Gradient(cube, unused))[0], Gradient{})
		slope = must(inner.Gradient(cube, x))[0].Values
		return nil
	}), nil)
	expectEqual(t, slope.Value(), float32(27))
	expectEqual(t, must(outer.Gradient(slope, x))[0].Values.Value(), float32(18))
	_, err := outer.Gradient(slope, x)
	expectError(t, err, FailedPrecondition)
}

func TestATapeBelongsToItsGoroutine(t *testing.T) {
	c := must(NewContext(nil))
	var done sync.WaitGroup
	for i := 0; i < 16; i++ {
		done.Add(1)
		go func(value float32) {
			defer done.Done()
			x, tape := constant(value), must(c.NewTape(nil))
			tape.Watch(x)
			var y *TensorHandle
			tape.Record(func() error {
				elsewhere := make(chan *TensorHandle)
				go func() {
					expectEqual(t, tape.Watch(x).(*Error).Code, FailedPrecondition)
					elsewhere <- execute(c, "Exp", x)
				}()
				y = execute(c, "AddV2", <-elsewhere, execute(c, "Square", x))
				return nil
			})
			expectEqual(t, must(tape.Gradient(y, x))[0].Values.Value(), 2*value)
		}(float32(i))
	}
	done.Wait()
}

func TestSparseGradient(t *testing.T) {
	c := must(NewContext(nil))
	table := must(c.NewVariable(constant([]float32{1, 2, 3})))
	tape := must(c.NewTape(nil))
	var rows *TensorHandle
	tape.Record(func() error {
		rows = must(c.Execute("ResourceGather", map[string]any{"dtype": Float}, table.Handle(), constant([]int32{2, 2})))[0]
		return nil
	})
	gradients := must(tape.Gradient(rows, table.Handle()))
	expectEqual(t, gradients[0].Indices.Value(), []int32{2, 2})
	optimizer := must(c.NewOptimizer(SGD(0.5)))
	expectEqual(t, optimizer.Apply([]*Variable{table}, gradients), nil)
	expectEqual(t, must(table.Read()).Value(), []float32{1, 2, 2})

	gradients[0].Close()
	expectError(t, optimizer.Apply([]*Variable{table}, gradients), FailedPrecondition, "closed")
	expectError(t, optimizer.Apply([]*Variable{table}, nil), InvalidArgument, "0 gradients")
	expectError(t, table.Assign(constant([]float32{1})), InvalidArgument)
	_, err := optimizer.Minimize(func() (*TensorHandle, error) { return Constant(float32(1)) }, table)
	expectError(t, err, InvalidArgument, "no gradient")
}

func TestEagerTrainingResumesExactly(t *testing.T) {
	c := must(NewContext(nil))
	prefix := filepath.Join(t.TempDir(), "ckpt")
	for _, config := range []OptimizerConfig{SGD(0.1), Momentum(0.1), Adagrad(0.1), RMSProp(0.1), FTRL(0.1), Adam(0.1), AdamW(0.1)} {
		start := func() (model, state map[string]*Variable, step func() float32) {
			w := must(c.NewVariable(constant(float32(5))))
			optimizer := must(c.NewOptimizer(config))
			model = map[string]*Variable{"w": w}
			square := func() (*TensorHandle, error) { return execute(c, "Square", must(w.Read())), nil }
			return model, must(optimizer.State(model)), func() float32 { return must(optimizer.Minimize(square, w)).Value().(float32) }
		}
		model, state, step := start()
		expectEqual(t, step(), float32(25))
		expectEqual(t, SaveCheckpoint(prefix, model, state), nil)
		want := []float32{step(), step(), step()}
		expectEqual(t, math.Abs(float64(want[2])) < 25, true)

		model, state, step = start()
		expectError(t, RestoreCheckpoint(prefix, model, map[string]*Variable{"absent": state["optimizer/steps"]}), NotFound, "absent")
		expectEqual(t, must(model["w"].Read()).Value(), float32(5))
		expectEqual(t, RestoreCheckpoint(prefix, model, state), nil)
		expectEqual(t, []float32{step(), step(), step()}, want)
	}
}
