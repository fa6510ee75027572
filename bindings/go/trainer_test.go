package tenon

import (
	"context"
	"math"
	"path/filepath"
	"runtime"
	"testing"
)

var regression = TrainerConfig{Output: "y", Loss: MeanSquaredError, Optimizer: Adam(0.1)}

func step(trainer *Trainer) float64 {
	return must(trainer.Step(map[string]*Tensor{"x": tensor([][]float32{{1, 1, 1}})}, tensor([][]float32{{0, 0}})))
}

func predict(model *SavedModel) []float32 {
	return must(ToSlice[float32](must(model.Run("serving_default", map[string]*Tensor{"x": tensor([][]float32{{1, 1, 1}})}))["y"]))
}

// serveDuring checks predictions on another goroutine for as long as work lasts.
func serveDuring(model *SavedModel, check func([]float32), work func()) {
	stop, stopped := make(chan bool), make(chan bool)
	go func() {
		defer close(stopped)
		for {
			check(predict(model))
			select {
			case <-stop:
				return
			default:
			}
		}
	}()
	work()
	close(stop)
	<-stopped
}

func TestTrainingWhileServing(t *testing.T) {
	model := load(t, "sampler")
	trainer := must(model.NewTrainer(regression))
	expectEqual(t, len(trainer.Variables()), 1)
	want := (9.5*9.5 + 11.5*11.5) / 2
	expectEqual(t, must(trainer.Loss(context.Background(), map[string]*Tensor{"x": tensor([][]float32{{1, 1, 1}})}, tensor([][]int32{{0, 0}}))), want)
	last := float32(9.5)
	serveDuring(model, func(y []float32) {
		expectEqual(t, y[0] <= last, true)
		last = y[0]
	}, func() {
		expectEqual(t, step(trainer), want)
		for i := 1; i < 20; i++ {
			step(trainer)
		}
	})
	expectEqual(t, trainer.Steps(), int64(20))
	expectEqual(t, predict(model)[0] < 5, true)

	saved := t.TempDir()
	expectEqual(t, trainer.Save(saved), nil)
	expectEqual(t, predict(must(LoadSavedModel(saved, []string{"serve"}, nil))), predict(model))
}

func TestTrainingResumesExactly(t *testing.T) {
	directory := t.TempDir()
	original, resumed := must(load(t, "sampler").NewTrainer(regression)), must(load(t, "sampler").NewTrainer(regression))
	expectError(t, resumed.Restore(directory), NotFound)
	_, err := LatestCheckpoint(directory)
	expectError(t, err, NotFound)
	step(original)
	prefix := must(original.Checkpoint(directory, 2))
	expectEqual(t, must(LatestCheckpoint(directory)), prefix)
	expectEqual(t, resumed.Restore(directory), nil)
	expectEqual(t, resumed.Steps(), int64(1))
	expectEqual(t, []float64{step(resumed), step(resumed)}, []float64{step(original), step(original)})
	expectEqual(t, resumed.SetLearningRate(0), nil)
	expectEqual(t, step(resumed), step(resumed))
}

func TestCustomLoss(t *testing.T) {
	model := load(t, "sampler")
	y := must(model.Graph.Output(model.Signatures["serving_default"].Outputs["y"].Name))
	loss := apply(model.Graph, "Mul", "weighted", y, placeholder(model.Graph, "weight"))
	trainer := must(model.NewTrainer(TrainerConfig{Custom: loss, Optimizer: SGD(1)}))
	expectEqual(t, must(trainer.Step(map[string]*Tensor{"x": tensor([][]float32{{1, 0, 0}}), "weight": tensor(float32(2))}, nil)), 3.0)
	expectEqual(t, must(model.ReadVariable(trainer.Variables()[0])).Value(), [][]float32{{0, 1}, {3, 4}, {5, 6}})
}

func TestBadTrainersAndSteps(t *testing.T) {
	model := load(t, "sampler")
	for word, change := range map[string]func(*TrainerConfig){
		"Optimizer": func(c *TrainerConfig) { c.Optimizer = OptimizerConfig{} },
		"Custom":    func(c *TrainerConfig) { c.Loss = CustomLoss },
		"largest":   func(c *TrainerConfig) { c.Output = "" },
	} {
		config := regression
		change(&config)
		_, err := model.NewTrainer(config)
		expectError(t, err, InvalidArgument, word)
	}
	_, err := model.NewTrainer(TrainerConfig{Signature: "train", Loss: Huber, Optimizer: SGD(1)})
	expectError(t, err, NotFound, "serving_default")

	trainer, dropped := must(model.NewTrainer(regression)), must(model.NewTrainer(regression))
	_, err = trainer.Step(map[string]*Tensor{"x": tensor([][]float32{{1, 1, 1}})}, tensor([][]float32{{0, 0, 0}}))
	expectError(t, err, InvalidArgument)
	expectEqual(t, predict(model), []float32{9.5, 11.5})
	expectEqual(t, dropped.Close(), nil)
	expectError(t, dropped.Save(t.TempDir()), FailedPrecondition, "trainer is closed")
	model.Close()
	_, err = trainer.Step(nil, nil)
	expectError(t, err, FailedPrecondition, "session is closed")
	runtime.GC()
}

func TestReadingACheckpoint(t *testing.T) {
	const key = "weights/.ATTRIBUTES/VARIABLE_VALUE"
	checkpoint := must(OpenCheckpoint(models + "sampler/variables/variables"))
	expectEqual(t, checkpoint.Tensors()[2], TensorInfo{key, Float, MakeShape(3, 2)})
	expectEqual(t, must(checkpoint.Read(key)).Value(), [][]float32{{1, 2}, {3, 4}, {5, 6}})
	_, err := checkpoint.Read("absent")
	expectError(t, err, NotFound, "absent")
	checkpoint.Close()
	_, err = checkpoint.Read(key)
	expectError(t, err, FailedPrecondition, "closed")
	_, err = OpenCheckpoint(models + "absent")
	expectError(t, err, NotFound)

	variables := must(load(t, "vocabulary").Variables())
	expectEqual(t, variables[1], VariableInfo{"Variable_1", Float, MakeShape(3), true})
}

func TestRestoreWhileServing(t *testing.T) {
	c := must(NewContext(nil))
	write := func(values map[string]any) string {
		variables := map[string]*Variable{"_CHECKPOINTABLE_OBJECT_GRAPH": must(c.NewVariable(constant("")))}
		for name, value := range values {
			variables[name+"/.ATTRIBUTES/VARIABLE_VALUE"] = must(c.NewVariable(constant(value)))
		}
		prefix := filepath.Join(t.TempDir(), "ckpt")
		expectEqual(t, SaveCheckpoint(prefix, variables), nil)
		return prefix
	}
	zeros := write(map[string]any{"weights": [3][2]float32{}, "total": float32(7)})
	model := load(t, "sampler")
	serveDuring(model, func(y []float32) {
		expectEqual(t, math.Mod(float64(y[0]), 9) == 0.5 && (y[0] > 1) == (y[1] > 1), true)
	}, func() {
		for i := 0; i < 10; i++ {
			expectEqual(t, model.Restore(zeros), nil)
			expectEqual(t, predict(model), []float32{0.5, -0.5})
			expectEqual(t, model.Restore(models+"sampler/variables/variables"), nil)
		}
	})

	expectError(t, model.Restore(write(map[string]any{"weights": [2][2]float32{}, "total": float32(7)})), InvalidArgument, "shape")
	expectError(t, model.Restore(write(map[string]any{"total": float32(7)})), NotFound, "weights")
	expectError(t, model.Restore(zeros+"-absent"), NotFound, "absent")
	expectEqual(t, predict(model), []float32{9.5, 11.5})
	expectEqual(t, must(model.Run("accumulate", map[string]*Tensor{"amount": tensor(float32(0))}))["total"].Value(), float32(0))
}
