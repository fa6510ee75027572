// Package op builds graphs, with a typed function for each op.
//
// A function's arguments are the op's inputs and then its required attributes. Optional attributes
// follow, as values such as MatMulTransposeA(true). After a failure every function does nothing and
// returns zero values, so a program builds its graph and then checks Scope.Finalize once.
//
// An operation is named after its op, so two of one kind need different scopes: see Scope.SubScope.
package op

//go:generate go run ../internal/opgen wrappers.go

import (
	"fmt"
	"strconv"

	tf "tenon"
)

// Scope is a graph under construction, with the name prefix, the device and the control dependencies
// of the operations that are added through it. A scope and those derived from it share their error,
// and are for one goroutine at a time.
type Scope struct {
	shared   *construction
	prefix   string // Empty, or ends with a slash.
	device   string
	controls []*tf.Operation
}

type construction struct {
	graph    *tf.Graph
	err      error
	prefixes map[string]bool // Those that SubScope has given out.
	suffixes map[string]int  // The last that it tried for each.
}

// NewScope returns the root scope of a new graph.
func NewScope() *Scope { return NewScopeWithGraph(tf.NewGraph()) }

// NewScopeWithGraph returns a scope that adds to g, such as a loaded model's graph.
func NewScopeWithGraph(g *tf.Graph) *Scope {
	s := &Scope{shared: &construction{graph: g, prefixes: map[string]bool{}, suffixes: map[string]int{}}}
	if g == nil {
		s.shared.err = &tf.Error{Code: tf.InvalidArgument, Message: "the scope's graph is nil"}
	}
	return s
}

// Finalize returns the graph, or the first error in building it. The scope can then add no more.
func (s *Scope) Finalize() (*tf.Graph, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	s.shared.err = &tf.Error{Code: tf.FailedPrecondition, Message: "the scope has been finalized"}
	return s.shared.graph, nil
}

// AddOperation is Graph.AddOperation within the scope. It returns nil if the scope has an error.
func (s *Scope) AddOperation(args tf.OpSpec) *tf.Operation {
	if s.Err() != nil {
		return nil
	}
	if args.Name == "" {
		args.Name = args.Type
	}
	args.Name = s.prefix + args.Name
	args.ControlDependencies = joined(args.ControlDependencies, s.controls)
	if s.device != "" {
		args.Device = s.device
	}
	op, err := s.shared.graph.AddOperation(args)
	if err != nil && s.shared.graph.Operation(args.Name) != nil {
		err = fmt.Errorf("%w; a second operation of one kind needs its own SubScope", err)
	}
	s.UpdateErr(args.Type, err)
	return op
}

// SubScope returns a scope whose operations are named "namespace/...". A namespace that is asked for
// again gets a suffix: "_1", "_2" and so on.
func (s *Scope) SubScope(namespace string) *Scope {
	wanted := s.prefix + namespace
	name := wanted
	for s.shared.prefixes[name] {
		s.shared.suffixes[wanted]++
		name = wanted + "_" + strconv.Itoa(s.shared.suffixes[wanted])
	}
	s.shared.prefixes[name] = true
	derived := *s
	derived.prefix = name + "/"
	return &derived
}

// WithControlDependencies returns a scope whose operations also wait for ops.
func (s *Scope) WithControlDependencies(ops ...*tf.Operation) *Scope {
	derived := *s
	derived.controls = joined(s.controls, ops)
	return &derived
}

// WithDevice returns a scope whose operations ask for a device, or for none with "".
func (s *Scope) WithDevice(device string) *Scope {
	derived := *s
	derived.device = device
	return &derived
}

// Err returns the first error in building the graph.
func (s *Scope) Err() error { return s.shared.err }

// UpdateErr records that adding op failed, unless err is nil or the scope has an error already.
func (s *Scope) UpdateErr(op string, err error) {
	if err != nil && s.shared.err == nil {
		s.shared.err = fmt.Errorf("adding %s%s: %w", s.prefix, op, err)
	}
}

func joined(a, b []*tf.Operation) []*tf.Operation { return append(a[:len(a):len(a)], b...) }
