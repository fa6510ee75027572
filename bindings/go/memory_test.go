//go:build !race

// The race detector has allocations of its own, and makes sync.Pool drop items.

package tenon

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"testing"
)

func residentBytes() int64 {
	var size, resident int64
	must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))), &size, &resident))
	return resident * int64(os.Getpagesize())
}

func TestMemoryOfAMillionRequestsIsFlat(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	model := load(t, "sampler")
	x := must(Zeros(Float, 1, 3))
	defer x.Close()
	features := must(View[float32](x))
	inputs, outputs := map[string]*Tensor{"x": x}, map[string]*Tensor{"y": nil}
	serve := func(requests int) {
		for i := 0; i < requests; i++ {
			features[0] = float32(i)
			if err := model.RunInto(context.Background(), "serving_default", inputs, outputs); err != nil {
				t.Fatal(err)
			}
			if got := must(View[float32](outputs["y"]))[0]; got != float32(i)+0.5 {
				t.Fatalf("request %d gave %v", i, got)
			}
			outputs["y"].Close()
		}
	}
	serve(1000)
	native, resident := BytesInUse(), residentBytes()
	serve(1_000_000)
	if nativeGain, gain := BytesInUse()-native, residentBytes()-resident; nativeGain > 0 || gain > 2<<20 {
		t.Errorf("the process grew by %d bytes, and its native memory by %d", gain, nativeGain)
	}
}

func TestMemoryOfClosedTensorsIsFreedAtOnce(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	model := load(t, "sampler")
	values := make([]float32, 300)
	serve := func(requests int) {
		for i := 0; i < requests; i++ {
			x := must(FromSlice(values, 100, 3))
			for _, output := range must(model.Run("serving_default", map[string]*Tensor{"x": x})) {
				output.Close()
			}
			x.Close()
		}
	}
	serve(10)
	before := BytesInUse()
	serve(10_000)
	if gain := BytesInUse() - before; gain > 0 {
		t.Errorf("native memory grew by %d bytes", gain)
	}
}

func TestARunCrossesIntoCOnce(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	model := load(t, "sampler")
	inputs := map[string]*Tensor{"x": tensor([][]float32{{1, 1, 1}})}
	cancellable, cancel := context.WithCancel(context.Background())
	defer cancel()
	for _, ctx := range []context.Context{context.Background(), cancellable} {
		// The least of many, since finalizers make calls too.
		fewest := int64(1000)
		for i := 0; i < 100; i++ {
			before := runtime.NumCgoCall()
			must(model.RunContext(ctx, "serving_default", inputs))
			if calls := runtime.NumCgoCall() - before; calls < fewest {
				fewest = calls
			}
		}
		expectEqual(t, fewest, int64(1))
	}
}
