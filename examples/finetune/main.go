// Finetune teaches the digits model, which was exported only for inference, to read digits that lie
// off centre. Another goroutine serves it meanwhile. Run it in this folder; a second run resumes.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"

	tf "tenon"
)

func main() {
	out := flag.String("out", "", "the directory for checkpoints and the trained model")
	steps := flag.Int64("steps", 100, "the step to train until")
	flag.Parse()
	if *out == "" {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*out, *steps); err != nil {
		log.Fatal(err)
	}
}

func run(out string, steps int64) error {
	pixels, labels, err := shiftedDigits("../digits/samples.json")
	if err != nil {
		return err
	}
	inputs := map[string]*tf.Tensor{"pixels": pixels}
	model, err := tf.LoadSavedModel("../digits/model", []string{"serve"}, nil)
	if err != nil {
		return err
	}
	defer model.Close()

	trainer, err := model.NewTrainer(tf.TrainerConfig{
		Loss:      tf.SparseCategoricalCrossentropy,
		Optimizer: tf.Adam(0.002),
		Variables: []string{"sequential/dense/kernel", "sequential/dense/bias"}, // The default is all.
	})
	if err != nil {
		return err
	}
	checkpoints := filepath.Join(out, "checkpoints")
	if err := os.MkdirAll(checkpoints, 0o755); err != nil {
		return err
	}
	if _, err := tf.LatestCheckpoint(checkpoints); !errors.Is(err, tf.NotFound) {
		if err := trainer.Restore(checkpoints); err != nil {
			return err
		}
	}

	stop, served := make(chan struct{}), make(chan error, 1)
	go func() { served <- serve(model, inputs, stop) }()
	for trainer.Steps() < steps {
		loss, err := trainer.Step(inputs, labels)
		if err != nil {
			return err
		}
		step := trainer.Steps()
		fmt.Printf("step %3d  loss %.6f\n", step, loss)
		if step%25 == 0 || step == steps {
			if _, err := trainer.Checkpoint(checkpoints, 2); err != nil {
				return err
			}
		}
	}
	close(stop)
	if err := <-served; err != nil {
		return err
	}
	return trainer.Save(filepath.Join(out, "model"))
}

// serve stands for a service's requests, which see the model improve.
func serve(model *tf.SavedModel, inputs map[string]*tf.Tensor, stop <-chan struct{}) error {
	for requests := 1; ; requests++ {
		outputs, err := model.Run("serving_default", inputs)
		if err != nil {
			return err
		}
		outputs["probabilities"].Close()
		select {
		case <-stop:
			fmt.Printf("served %d requests meanwhile\n", requests)
			return nil
		default:
		}
	}
}

// shiftedDigits moves each image one pixel to the right.
func shiftedDigits(path string) (pixels, labels *tf.Tensor, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	var samples []struct {
		Label  int64
		Pixels [8][8]float32
	}
	if err := json.Unmarshal(text, &samples); err != nil {
		return nil, nil, err
	}
	var values []float32
	var digits []int64
	for _, sample := range samples {
		digits = append(digits, sample.Label)
		for _, row := range sample.Pixels {
			values = append(append(values, 0), row[:7]...)
		}
	}
	if pixels, err = tf.FromSlice(values, int64(len(samples)), 8, 8); err != nil {
		return nil, nil, err
	}
	labels, err = tf.FromSlice(digits)
	return pixels, labels, err
}
