package tenon

import (
	"strconv"
	"strings"
)

// Shape is what is known of a tensor's dimensions. The zero value has an unknown rank.
type Shape struct {
	dims []int64 // Nil if the rank is unknown.
}

// ScalarShape returns the shape with no dimensions.
func ScalarShape() Shape { return MakeShape() }

// MakeShape returns a shape of these dimensions, where -1 means unknown.
func MakeShape(dims ...int64) Shape { return Shape{append([]int64{}, dims...)} }

// NumDimensions returns the rank, or -1 if it is unknown.
func (s Shape) NumDimensions() int {
	if s.dims == nil {
		return -1
	}
	return len(s.dims)
}

// Size returns the length of a dimension, or -1 if it is unknown or there is no such dimension.
func (s Shape) Size(dim int) int64 {
	if dim < 0 || dim >= len(s.dims) {
		return -1
	}
	return s.dims[dim]
}

// IsFullySpecified reports whether the rank and every dimension are known.
func (s Shape) IsFullySpecified() bool {
	for _, size := range s.dims {
		if size < 0 {
			return false
		}
	}
	return s.dims != nil
}

// ToSlice returns the dimensions, or an error if the rank is unknown.
func (s Shape) ToSlice() ([]int64, error) {
	if s.dims == nil {
		return nil, errorf(InvalidArgument, "a shape of unknown rank has no list of dimensions")
	}
	return append([]int64{}, s.dims...), nil
}

// String returns text such as "[?, 3]", or "?" if the rank is unknown.
func (s Shape) String() string {
	if s.dims == nil {
		return "?"
	}
	sizes := make([]string, len(s.dims))
	for i, size := range s.dims {
		sizes[i] = "?"
		if size >= 0 {
			sizes[i] = strconv.FormatInt(size, 10)
		}
	}
	return "[" + strings.Join(sizes, ", ") + "]"
}
