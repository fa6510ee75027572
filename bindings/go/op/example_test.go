package op_test

import (
	"fmt"
	"log"

	tf "tenon"
	"tenon/op"
)

func Example() {
	s := op.NewScope()
	x := op.Placeholder(s, tf.Float)
	y := op.MatMul(s, x, x, op.MatMulTransposeB(true))
	slope := op.Gradients(s, []tf.Output{y}, []tf.Output{x})[0]
	graph, err := s.Finalize()
	if err != nil {
		log.Fatal(err)
	}

	session, err := tf.NewSession(graph, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	row, _ := tf.FromSlice([]float32{3, 4}, 1, 2)
	results, err := session.Run(map[tf.Output]*tf.Tensor{x: row}, []tf.Output{y, slope}, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(results[0].Value(), results[1].Value())
	// Output: [[25]] [[6 8]]
}
