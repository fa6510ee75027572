package tenon_test

import (
	"fmt"
	"log"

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
