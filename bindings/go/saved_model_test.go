package tenon

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"testing"
)

func outputOf(model *SavedModel, info TensorInfo) Output {
	name, index, _ := strings.Cut(info.Name, ":")
	return model.Graph.Operation(name).Output(must(strconv.Atoi(index)))
}

func TestRunThroughTheSession(t *testing.T) {
	model := load(t, "sampler")
	signature := model.Signatures["serving_default"]
	expectEqual(t, signature.MethodName, "tensorflow/serving/predict")
	expectEqual(t, signature.Inputs, map[string]TensorInfo{"x": {"serving_default_x:0", Float, MakeShape(-1, 3)}})
	expectEqual(t, signature.Outputs["largest"].DType, Int64)

	feeds := map[Output]*Tensor{outputOf(model, signature.Inputs["x"]): tensor([][]float32{{1, 1, 1}})}
	results := must(model.Session.Run(feeds, []Output{outputOf(model, signature.Outputs["y"])}, nil))
	expectEqual(t, results[0].Value(), [][]float32{{9.5, 11.5}})
}

func TestRunBySignature(t *testing.T) {
	model := load(t, "sampler")
	same := tensor([]float32{5, 7})
	outputs := must(model.Run("subtract", map[string]*Tensor{"a": same, "b": tensor([]float32{1, 2})}))
	expectEqual(t, outputs["difference"].Value(), []float32{4, 5})
	outputs = must(model.Run("subtract", map[string]*Tensor{"a": same, "b": same}))
	expectEqual(t, outputs["difference"].Value(), []float32{0, 0})

	texts := [][]string{{"short", strings.Repeat("long", 20)}}
	outputs = must(model.Run("echo_string", map[string]*Tensor{"x": tensor(texts)}))
	model.Close()
	expectEqual(t, outputs["y"].Value(), texts)
	_, err := model.Run("subtract", nil)
	expectError(t, err, FailedPrecondition, "closed")
}

func TestRunInto(t *testing.T) {
	model, ctx := load(t, "sampler"), context.Background()
	x := tensor([][]float32{{1, 1, 1}})
	inputs, outputs := map[string]*Tensor{"x": x}, map[string]*Tensor{"largest": nil}
	expectEqual(t, model.RunInto(ctx, "serving_default", inputs, outputs), nil)
	largest := outputs["largest"]
	expectEqual(t, []any{len(outputs), largest.Value()}, []any{1, []int64{1}})

	outputs["typo"] = nil
	expectError(t, model.RunInto(ctx, "serving_default", inputs, outputs), InvalidArgument, "typo", "largest")
	expectEqual(t, largest.Value(), []int64{1})
	expectEqual(t, model.RunInto(ctx, "serving_default", inputs, map[string]*Tensor{"y": x}), nil)
	expectEqual(t, x.Value(), [][]float32{{9.5, 11.5}})
}

func TestWrongNamesListTheRightOnes(t *testing.T) {
	model := load(t, "sampler")
	_, err := model.Run("predict", nil)
	expectError(t, err, NotFound, "predict", "serving_default", "subtract")
	_, err = model.Run("subtract", map[string]*Tensor{"c": tensor([]float32{1})})
	expectError(t, err, InvalidArgument, "'c'", "'a', 'b'")
	_, err = model.Run("subtract", nil)
	expectError(t, err, InvalidArgument, "'a' is missing", "'b' is missing")

	var typed *Error
	expectEqual(t, errors.As(err, &typed) && typed.Code == InvalidArgument, true)
}

func TestLoadErrors(t *testing.T) {
	_, err := LoadSavedModel(models+"sampler", nil, nil)
	expectError(t, err, InvalidArgument, "empty tags")
	_, err = LoadSavedModel(models+"legacy", []string{"train"}, nil)
	expectError(t, err, NotFound, "serve", "eval")
	_, err = LoadSavedModel(models+"absent", []string{"serve"}, nil)
	expectError(t, err, NotFound, "absent")
}

func TestSparseSignature(t *testing.T) {
	outputs := must(load(t, "legacy").Run("sparse", map[string]*Tensor{
		"s/indices":     tensor([][]int64{{0, 3}}),
		"s/values":      tensor([]float32{2}),
		"s/dense_shape": tensor([]int64{1, 4}),
	}))
	expectEqual(t, outputs["negated/values"].Value(), []float32{-2})
}

func TestConcurrentRunsUnderConstantCollection(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	model := load(t, "sampler")
	var done sync.WaitGroup
	for caller := 0; caller < 8; caller++ {
		done.Add(1)
		go func(value float32) {
			defer done.Done()
			for i := 0; i < 200; i++ {
				inputs := map[string]*Tensor{"x": tensor([][]float32{{value, 0, 0}})}
				got := must(model.Run("serving_default", inputs))["y"].Value()
				expectEqual(t, got, [][]float32{{value + 0.5, 2*value - 0.5}})
				must(model.Run("accumulate", map[string]*Tensor{"amount": tensor(float32(1))}))
			}
		}(float32(caller))
	}
	done.Wait()
	total := must(model.Run("accumulate", map[string]*Tensor{"amount": tensor(float32(0))}))["total"]
	expectEqual(t, total.Value(), float32(1600))
}

func TestSessionOutlivesItsModel(t *testing.T) {
	model := must(LoadSavedModel(models+"legacy", []string{"cpu", "eval"}, nil))
	session, x, y := model.Session, model.Graph.Operation("x").Output(0), model.Graph.Operation("y").Output(0)
	runtime.GC()
	runtime.GC()
	results := must(session.Run(map[Output]*Tensor{x: tensor([]float32{3})}, []Output{y}, nil))
	expectEqual(t, results[0].Value(), []float32{6})
}

func BenchmarkRunBySignature(b *testing.B) {
	model := load(b, "sampler")
	inputs := map[string]*Tensor{"a": tensor([]float32{1}), "b": tensor([]float32{2})}
	b.ReportAllocs()
	b.ResetTimer()
	for i := 0; i < b.N; i++ {
		must(model.Run("subtract", inputs))["difference"].Close()
	}
}
