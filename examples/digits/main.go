// Digits classifies handwritten digits that the model never saw in training. Run it in this folder.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"

	tf "tenon"
)

type sample struct {
	Label  int
	Pixels [8][8]float32
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	text, err := os.ReadFile("samples.json")
	if err != nil {
		return err
	}
	var samples []sample
	if err := json.Unmarshal(text, &samples); err != nil {
		return err
	}
	var images [][8][8]float32
	for _, sample := range samples {
		images = append(images, sample.Pixels)
	}

	model, err := tf.LoadSavedModel("model", []string{"serve"}, nil)
	if err != nil {
		return err
	}
	defer model.Close()
	pixels, err := tf.NewTensor(images)
	if err != nil {
		return err
	}
	outputs, err := model.Run("serving_default", map[string]*tf.Tensor{"pixels": pixels})
	if err != nil {
		return err
	}

	fmt.Println("Handwritten digits, from Go\nlabel  predicted  confidence")
	for i, probabilities := range outputs["probabilities"].Value().([][]float32) {
		best := 0
		for digit, probability := range probabilities {
			if probability > probabilities[best] {
				best = digit
			}
		}
		fmt.Printf("%5d  %9d  %9.1f%%\n", samples[i].Label, best, 100*probabilities[best])
	}
	return nil
}
