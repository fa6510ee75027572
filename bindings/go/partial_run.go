package tenon

// #include "bridge.h"
import "C"

import (
	"context"
	"runtime"
)

// PartialRun is one run of a graph that gets its feeds, and gives its results, over several calls.
type PartialRun struct {
	lifetime
	handle  *C.char
	session *Session
}

// NewPartialRun declares all that the calls of a partial run will feed, fetch and run.
func (s *Session) NewPartialRun(feeds, fetches []Output, targets []*Operation) (*PartialRun, error) {
	if !s.acquire() {
		return nil, errClosed("session")
	}
	defer s.release()
	inputs, err := s.graph.nativeOutputs(feeds, "a feed")
	if err != nil {
		return nil, err
	}
	outputs, err := s.graph.nativeOutputs(fetches, "a fetch")
	if err != nil {
		return nil, err
	}
	nodes, err := s.graph.nativeOperations(targets, "a target")
	if err != nil {
		return nil, err
	}
	var handle *C.char
	err = check(func(status *C.TF_Status) {
		C.TF_SessionPRunSetup(s.c, first(inputs), C.int(len(inputs)), first(outputs), C.int(len(outputs)),
			first(nodes), C.int(len(nodes)), &handle, status)
	})
	if err != nil {
		return nil, err
	}
	run := &PartialRun{lifetime: lifetime{open: true}, handle: handle, session: s}
	runtime.SetFinalizer(run, (*PartialRun).Close)
	return run, nil
}

// Run continues the run. Each feed is given once and each fetch is asked for once, and no operation
// runs twice.
func (pr *PartialRun) Run(feeds map[Output]*Tensor, fetches []Output, targets []*Operation) ([]*Tensor, error) {
	if !pr.acquire() {
		return nil, errClosed("partial run")
	}
	defer pr.release()
	return pr.session.run(context.Background(), pr.handle, feeds, fetches, targets)
}

// Close frees what an unfinished run holds. It always returns nil.
func (pr *PartialRun) Close() error {
	pr.close(func() {
		runtime.SetFinalizer(pr, nil)
		C.TF_DeletePRunHandle(pr.handle)
	})
	return nil
}
