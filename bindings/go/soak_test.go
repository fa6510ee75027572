package tenon

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var soakFor = flag.Duration("soak", 0, "how long TestSoak keeps going after its first rounds")

// A generation is one load of the model, which the next reload closes under its users.
type generation struct {
	model   *SavedModel
	trainer *Trainer
	retired atomic.Bool
}

func newGeneration(directory string) (*generation, error) {
	model, err := LoadSavedModel(directory, []string{"serve"}, nil)
	if err != nil {
		return nil, err
	}
	trainer, err := model.NewTrainer(TrainerConfig{Output: "y", Loss: MeanSquaredError, Optimizer: SGD(0.01)})
	return &generation{model: model, trainer: trainer}, err
}

func (g *generation) retire() {
	g.retired.Store(true)
	g.model.Close()
	g.trainer.Close()
}

// isClosing reports whether err is what a call gets when its model is closed before or during it.
func (g *generation) isClosing(err error) bool {
	var failure *Error
	return g.retired.Load() && errors.As(err, &failure) &&
		(failure.Code == FailedPrecondition || failure.Code == Cancelled)
}

func (g *generation) serve(int) error {
	x := tensor([][]float32{{1, 1, 1}})
	defer x.Close()
	outputs, err := g.model.Run("serving_default", map[string]*Tensor{"x": x})
	if err != nil {
		return err
	}
	// Training shrinks both by the same factor, so a mix of two steps' weights would show.
	y := must(ToSlice[float32](outputs["y"]))
	if !(y[0] <= 9.5 && math.Abs(float64(y[0]*11.5-y[1]*9.5)) < 0.01) {
		return fmt.Errorf("no training step leads to %v", y)
	}
	return nil
}

func (g *generation) cancel(round int) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer time.AfterFunc(time.Duration(round%5)*200*time.Microsecond, cancel).Stop()
	if err := countTo(ctx, g.model, math.MaxInt64); !errors.Is(err, context.Canceled) {
		return fmt.Errorf("an endless loop ended with: %w", err)
	}
	return nil
}

func (g *generation) train(int) error {
	inputs := map[string]*Tensor{"x": tensor([][]float32{{1, 1, 1}})}
	loss, err := g.trainer.Step(inputs, tensor([][]float32{{0, 0}}))
	if err == nil && !(loss <= (9.5*9.5+11.5*11.5)/2) {
		return fmt.Errorf("the loss rose to %v", loss)
	}
	return err
}

// TestSoak has 64 goroutines serve, cancel, train and reload at once. For a long run:
//
//	go test -race -run Soak -soak 10m -timeout 0
func TestSoak(t *testing.T) {
	var current atomic.Pointer[generation]
	current.Store(must(newGeneration(models + "sampler")))
	reload := func(*generation, int) error {
		next, err := newGeneration(models + "sampler")
		if err == nil {
			current.Swap(next).retire()
		}
		return err
	}
	roles := []struct {
		name       string
		goroutines int
		successes  int // For each goroutine, at the least.
		act        func(*generation, int) error
	}{
		{"serving", 40, 50, (*generation).serve},
		{"cancelling", 12, 10, (*generation).cancel},
		{"training", 10, 20, (*generation).train},
		{"reloading", 2, 10, reload},
	}

	end := time.Now().Add(*soakFor)
	var unfinished atomic.Int32
	unfinished.Store(64)
	var group sync.WaitGroup
	counts := make([]atomic.Int64, len(roles))
	for i, role := range roles {
		role, count := role, &counts[i]
		for j := 0; j < role.goroutines; j++ {
			group.Add(1)
			go func() {
				defer group.Done()
				for done := 0; !t.Failed() && (unfinished.Load() > 0 || time.Now().Before(end)); {
					g := current.Load()
					if err := role.act(g, done); err == nil {
						count.Add(1)
						if done++; done == role.successes {
							unfinished.Add(-1)
						}
					} else if !g.isClosing(err) {
						t.Errorf("%s: %v", role.name, err)
					}
					// The busy roles would starve the slow ones on a small machine.
					time.Sleep(time.Duration(200/role.successes) * time.Millisecond)
				}
			}()
		}
	}
	group.Wait()
	current.Load().retire()
	for i, role := range roles {
		t.Logf("%s: %d times", role.name, counts[i].Load())
	}
}
