// Package benchmarks times one small request from Go: on Tenon, or with the build tag graft on graft
// and libtensorflow. benchmarks/go_api.py builds and runs both.
package benchmarks

import (
	"flag"
	"testing"
)

var (
	modelDir  = flag.String("model", "", "the SavedModel mlp")
	oneThread = flag.Bool("one_thread", false, "limit the session to one thread")
)

// A ConfigProto with both thread counts at 1.
var oneThreadConfig = []byte{0x10, 1, 0x28, 1}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A request goes from a Go slice to a Go slice.
func BenchmarkRequest(b *testing.B) {
	if *modelDir == "" {
		b.Skip("there is no -model")
	}
	var config []byte
	if *oneThread {
		config = oneThreadConfig
	}
	predict := load(b, *modelDir, config)
	features := make([]float32, 64)
	for i := range features {
		features[i] = float32(i%7) - 3
	}
	probabilities := predict(features)
	b.ResetTimer()
	for i := 0; i < b.N; i++ {
		probabilities = predict(features)
	}
	b.ReportMetric(1000*float64(probabilities[0]), "permille")
}
