package tenon

import (
	"runtime"
	"testing"
)

func expectRoundTrip[T Element](t *testing.T, a, b T) {
	t.Helper()
	made := must(FromSlice([]T{a, b}, 2, 1))
	expectEqual(t, made.DataType(), tensor(a).DataType())
	expectEqual(t, made.Value(), [][]T{{a}, {b}})
	expectEqual(t, must(ToSlice[T](made)), []T{a, b})
	expectEqual(t, must(Scalar(a)).Value(), a)
	expectEqual(t, must(FromSlice[T](nil)).Value(), []T{})
	expectEqual(t, must(Zeros(made.DataType(), 3)).Value(), make([]T, 3))
}

func TestFlatSlices(t *testing.T) {
	expectRoundTrip(t, true, false)
	expectRoundTrip[int8](t, -1, 2)
	expectRoundTrip[int16](t, -1, 2)
	expectRoundTrip[int32](t, -1, 2)
	expectRoundTrip[int64](t, -1, 2)
	expectRoundTrip[uint8](t, 1, 2)
	expectRoundTrip[uint16](t, 1, 2)
	expectRoundTrip[uint32](t, 1, 2)
	expectRoundTrip[uint64](t, 1, 2)
	expectRoundTrip[float32](t, 0.5, 2)
	expectRoundTrip(t, 0.5, 2.0)
	expectRoundTrip[complex64](t, 1i, 2)
	expectRoundTrip(t, 1i, 2i)
	expectRoundTrip(t, "a string too long to lie inside its cell", "")

	_, err := FromSlice([]float32{1, 2, 3}, 2, 2)
	expectError(t, err, InvalidArgument, "3 values", "[2 2]")
	_, err = Zeros(Resource)
	expectError(t, err, InvalidArgument, "resource")
	_, err = ToSlice[int32](tensor(float32(1)))
	expectError(t, err, InvalidArgument, "float32", "int32")
	_, err = View[float32](nil)
	expectError(t, err, InvalidArgument, "nil")
}

func TestView(t *testing.T) {
	made := must(Zeros(Half, 2))
	must(View[uint16](made))[1] = 0x3c00
	expectEqual(t, made.Value(), []uint16{0, 0x3c00})
	made.Close()
	_, err := View[uint16](made)
	expectError(t, err, FailedPrecondition, "closed")
}

func TestAViewOutlivesItsLastReference(t *testing.T) {
	view := must(View[int64](must(FromSlice([]int64{1, 2, 3}))))
	for i := 0; i < 5; i++ {
		runtime.GC()
		tensor([]int64{7, 7, 7})
	}
	expectEqual(t, view, []int64{1, 2, 3})
}
