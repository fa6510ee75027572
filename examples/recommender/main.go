// Recommender serves what recommend.py wrote to a folder, and applies the increment meanwhile.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	tf "tenon"
)

const newcomer = 1_000_000

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: go run . FOLDER")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(folder string) error {
	model, err := tf.LoadSavedModel(filepath.Join(folder, "model"), []string{"serve"}, nil)
	if err != nil {
		return err
	}
	defer model.Close()
	stars, err := predict(model)
	if err != nil {
		return err
	}
	fmt.Printf("before the increment: Toy Story %.1f, Pulp Fiction %.1f\n", stars[0], stars[1])

	updated := make(chan error, 1)
	go func() { updated <- model.Restore(filepath.Join(folder, "increment")) }()
	for len(updated) == 0 {
		if _, err := predict(model); err != nil {
			return err
		}
	}
	if err := <-updated; err != nil {
		return err
	}
	if stars, err = predict(model); err != nil {
		return err
	}
	fmt.Printf("after the increment:  Toy Story %.1f, Pulp Fiction %.1f\n", stars[0], stars[1])
	return nil
}

func predict(model *tf.SavedModel) ([]float32, error) {
	inputs := map[string]*tf.Tensor{}
	for name, ids := range map[string][]int64{"users": {newcomer, newcomer}, "movies": {1, 296}} {
		tensor, err := tf.NewTensor(ids)
		if err != nil {
			return nil, err
		}
		defer tensor.Close()
		inputs[name] = tensor
	}
	outputs, err := model.Run("serving_default", inputs)
	if err != nil {
		return nil, err
	}
	defer outputs["stars"].Close()
	return outputs["stars"].Value().([]float32), nil
}
