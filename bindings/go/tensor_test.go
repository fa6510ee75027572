package tenon

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestTensorRoundTrip(t *testing.T) {
	long := strings.Repeat("long\x00", 40)
	for _, c := range []struct {
		value any
		dtype DataType
		shape []int64
	}{
		{true, Bool, []int64{}},
		{int8(-5), Int8, []int64{}},
		{[]int16{1, -2}, Int16, []int64{2}},
		{[][]int32{{1, 2, 3}, {4, 5, 6}}, Int32, []int64{2, 3}},
		{[][][]int64{{{1}, {2}}, {{3}, {1 << 60}}}, Int64, []int64{2, 2, 1}},
		{[]uint8{0, 255}, Uint8, []int64{2}},
		{[]uint16{65535}, Uint16, []int64{1}},
		{[]uint32{1 << 31}, Uint32, []int64{1}},
		{[]uint64{1 << 63}, Uint64, []int64{1}},
		{float32(1.5), Float, []int64{}},
		{[]float64{}, Double, []int64{0}},
		{[][]float64{{}, {}}, Double, []int64{2, 0}},
		{[][]float32{}, Float, []int64{0, 0}},
		{complex64(1 + 2i), Complex64, []int64{}},
		{[]complex128{3i}, Complex128, []int64{1}},
		{"", String, []int64{}},
		{[]string{}, String, []int64{0}},
		{[][]string{{"a", long}, {"", "é"}}, String, []int64{2, 2}},
		{[][][][][][][]bool{{{{{{{true, false}}}}}}}, Bool, []int64{1, 1, 1, 1, 1, 1, 2}},
	} {
		made := tensor(c.value)
		expectEqual(t, made.DataType(), c.dtype)
		expectEqual(t, made.Shape(), c.shape)
		expectEqual(t, made.Value(), c.value)
	}
}

func TestTensorFromArraysAndNamedTypes(t *testing.T) {
	type celsius float32
	want := [][]float32{{1, 2}, {3, 4}}
	for _, value := range []any{
		[2][2]float32{{1, 2}, {3, 4}},
		[][2]float32{{1, 2}, {3, 4}},
		[2][]float32{{1, 2}, {3, 4}},
		[][]celsius{{1, 2}, {3, 4}},
	} {
		expectEqual(t, tensor(value).Value(), want)
	}
	expectEqual(t, tensor([2]string{"a", "b"}).Value(), []string{"a", "b"})
	expectEqual(t, tensor([][3]int32{}).Shape(), []int64{0, 3})
}

func TestNewTensorRejectsBadValues(t *testing.T) {
	type endless []endless
	for _, value := range []any{nil, 1, []uint{1}, []any{float32(1)}, struct{}{}, endless{}, new(float32)} {
		_, err := NewTensor(value)
		expectError(t, err, InvalidArgument)
	}
	for _, value := range []any{[][]float32{{1}, {2, 3}}, [][]string{{"a", "b"}, {}}, [][]int32{{}, {1}}} {
		_, err := NewTensor(value)
		expectError(t, err, InvalidArgument, "ragged")
	}
	runtime.GC()
}

func TestValueIsACopyWithSeparateRows(t *testing.T) {
	made := tensor([][]int32{{1}, {2}})
	rows := made.Value().([][]int32)
	rows[0] = append(rows[0], 9)
	rows[0][0] = 7
	expectEqual(t, rows[1], []int32{2})
	expectEqual(t, made.Value(), [][]int32{{1}, {2}})
}

func TestReshape(t *testing.T) {
	made := tensor([]string{"a", "b", "c", "d"})
	expectEqual(t, made.Reshape([]int64{2, 2}), nil)
	expectEqual(t, made.Value(), [][]string{{"a", "b"}, {"c", "d"}})
	expectError(t, made.Reshape([]int64{3}), InvalidArgument, "[2 2]", "[3]")
	expectError(t, made.Reshape([]int64{-2, -2}), InvalidArgument)
}

func TestTensorAsBytes(t *testing.T) {
	var buffer bytes.Buffer
	expectEqual(t, must(tensor([]uint16{0x3c00, 0xc000}).WriteContentsTo(&buffer)), int64(4))
	half := must(ReadTensor(Half, []int64{2}, &buffer))
	expectEqual(t, half.DataType().String(), "float16")
	expectEqual(t, half.Value(), []uint16{0x3c00, 0xc000})

	_, err := ReadTensor(Float, []int64{2}, strings.NewReader("short"))
	expectEqual(t, errors.Is(err, io.ErrUnexpectedEOF), true)
	for _, shape := range [][]int64{{-1}, {1 << 62, 4}, {1 << 62}} {
		_, err = ReadTensor(Float, shape, &buffer)
		expectError(t, err, InvalidArgument, "shape")
	}
	_, err = ReadTensor(String, nil, &buffer)
	expectError(t, err, InvalidArgument, "string")
	_, err = tensor("text").WriteContentsTo(&buffer)
	expectError(t, err, InvalidArgument, "string")
}

func TestClosedTensor(t *testing.T) {
	closed := tensor([]float32{1})
	expectEqual(t, closed.Close(), nil)
	for _, unusable := range []*Tensor{closed, {}} {
		expectEqual(t, unusable.Close(), nil)
		expectEqual(t, unusable.Value(), nil)
		expectError(t, unusable.Reshape([]int64{1, 1}), FailedPrecondition, "closed")
		_, err := unusable.WriteContentsTo(io.Discard)
		expectError(t, err, FailedPrecondition, "closed")
	}
}

func TestDroppedTensorsAreFreed(t *testing.T) {
	const size = 8 << 20
	tensor(make([]uint8, size))
	for tries := 0; unclosedBytes.Load() >= size; tries++ {
		if tries == 1000 {
			t.Fatal("the tensor's finalizer never ran")
		}
		runtime.GC()
		time.Sleep(10 * time.Millisecond)
	}
}

func TestShape(t *testing.T) {
	partial := MakeShape(-1, 3)
	expectEqual(t, []any{partial.NumDimensions(), partial.Size(0), partial.Size(1), partial.Size(2)},
		[]any{2, int64(-1), int64(3), int64(-1)})
	expectEqual(t, must(partial.ToSlice()), []int64{-1, 3})
	expectEqual(t, []string{partial.String(), ScalarShape().String(), Shape{}.String()}, []string{"[?, 3]", "[]", "?"})
	expectEqual(t, []bool{partial.IsFullySpecified(), ScalarShape().IsFullySpecified(), Shape{}.IsFullySpecified()},
		[]bool{false, true, false})
	_, err := Shape{}.ToSlice()
	expectError(t, err, InvalidArgument)
}
