module benchmarks

go 1.19

require (
	github.com/wamuir/graft v0.10.0
	google.golang.org/protobuf v1.34.2
	tenon v0.0.0
)

replace tenon => ../../bindings/go
