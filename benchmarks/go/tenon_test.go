//go:build !graft

package benchmarks

import (
	"testing"

	tf "tenon"
)

func load(b *testing.B, dir string, config []byte) func([]float32) []float32 {
	model := must(tf.LoadSavedModel(dir, []string{"serve"}, &tf.SessionOptions{Config: config}))
	b.Cleanup(func() { model.Close() })
	return func(features []float32) []float32 {
		x := must(tf.FromSlice(features, 1, int64(len(features))))
		defer x.Close()
		y := must(model.Run("serving_default", map[string]*tf.Tensor{"in0": x}))["output_0"]
		defer y.Close()
		return must(tf.ToSlice[float32](y))
	}
}
