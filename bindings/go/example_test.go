package tenon_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"time"

	tf "tenon"
)

func ExampleSavedModel_Run() {
	model, err := tf.LoadSavedModel("../../tests/models/sampler", []string{"serve"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	x, err := tf.NewTensor([][]float32{{1, 1, 1}})
	if err != nil {
		log.Fatal(err)
	}
	outputs, err := model.Run("serving_default", map[string]*tf.Tensor{"x": x})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(outputs["y"].Value())
	// Output: [[9.5 11.5]]
}

func ExampleSavedModel_RunContext() {
	model, err := tf.LoadSavedModel("../../tests/models/sampler", []string{"serve"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	limit, _ := tf.Scalar[int64](math.MaxInt64)
	_, err = model.RunContext(ctx, "count", map[string]*tf.Tensor{"limit": limit})
	fmt.Println(errors.Is(err, context.DeadlineExceeded), errors.Is(err, tf.DeadlineExceeded))
	// Output: true true
}

func ExampleSavedModel_RunInto() {
	model, err := tf.LoadSavedModel("../../tests/models/sampler", []string{"serve"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	x, _ := tf.Zeros(tf.Float, 1, 3)
	defer x.Close()
	features, _ := tf.View[float32](x)
	inputs, outputs := map[string]*tf.Tensor{"x": x}, map[string]*tf.Tensor{"y": nil}
	for i := range features {
		features[i] = 1
		if err := model.RunInto(context.Background(), "serving_default", inputs, outputs); err != nil {
			log.Fatal(err)
		}
		y, _ := tf.View[float32](outputs["y"])
		fmt.Println(y)
	}
	outputs["y"].Close()
	// Output:
	// [1.5 1.5]
	// [4.5 5.5]
	// [9.5 11.5]
}

func ExampleLoadSavedModelFS() {
	files := os.DirFS("../../tests/models") // Or an embed.FS.
	model, err := tf.LoadSavedModelFS(files, "vocabulary", []string{"serve"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	word, _ := tf.Scalar("pear")
	outputs, err := model.Run("serving_default", map[string]*tf.Tensor{"word": word})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(outputs["price"].Value())
	// Output: 20
}

func ExampleError() {
	_, err := tf.FromSlice([]float32{1, 2, 3}, 2, 2)
	var failure *tf.Error
	if errors.As(err, &failure) {
		fmt.Printf("%v: %s\n", failure.Code, failure.Message)
	}
	// Output: invalid argument: 3 values do not fill the shape [2 2]
}

func ExampleTrainer() {
	model, err := tf.LoadSavedModel("../../tests/models/sampler", []string{"serve"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	trainer, err := model.NewTrainer(tf.TrainerConfig{Output: "y", Loss: tf.MeanSquaredError, Optimizer: tf.SGD(0.25)})
	if err != nil {
		log.Fatal(err)
	}

	x, _ := tf.FromSlice([]float32{1, 1, 0}, 1, 3)
	labels, _ := tf.FromSlice([]float32{0.5, 1.5}, 1, 2)
	for trainer.Steps() < 3 {
		loss, err := trainer.Step(map[string]*tf.Tensor{"x": x}, labels)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(loss)
	}
	// Output:
	// 16
	// 4
	// 1
}

func ExampleTape() {
	eager, err := tf.NewContext(nil)
	if err != nil {
		log.Fatal(err)
	}
	x, _ := tf.Constant(float32(3))
	tape, _ := eager.NewTape(nil)
	tape.Watch(x)
	var y []*tf.TensorHandle
	err = tape.Record(func() (err error) {
		y, err = eager.Execute("Square", nil, x)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	gradients, err := tape.Gradient(y[0], x)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(gradients[0].Values.Value())
	// Output: 6
}
