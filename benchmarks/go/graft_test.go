//go:build graft

package benchmarks

import (
	"strings"
	"testing"

	tf "github.com/wamuir/graft/tensorflow"
)

func load(b *testing.B, dir string, config []byte) func([]float32) []float32 {
	model := must(tf.LoadSavedModel(dir, []string{"serve"}, &tf.SessionOptions{Config: config}))
	b.Cleanup(func() { model.Session.Close() })
	find := func(info tf.TensorInfo) tf.Output {
		return model.Graph.Operation(strings.TrimSuffix(info.Name, ":0")).Output(0)
	}
	signature := model.Signatures["serving_default"]
	input, fetches := find(signature.Inputs["in0"]), []tf.Output{find(signature.Outputs["output_0"])}
	return func(features []float32) []float32 {
		x := must(tf.NewTensor([][]float32{features}))
		y := must(model.Session.Run(map[tf.Output]*tf.Tensor{input: x}, fetches, nil))[0]
		return y.Value().([][]float32)[0]
	}
}
