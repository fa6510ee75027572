package tenon

// #include "bridge.h"
import "C"

import (
	"context"
	"runtime"
	"sync"
)

// queue limits the runs that are under way. A goroutine in C has an OS thread to itself, and Go ends
// a program that has 10,000 of those, whereas one that waits here has none.
type queue struct {
	own    chan struct{}
	shared chan struct{} // Nil if the caller chose the limit.
}

// More runs than cores, so that a few long ones do not hold up the short ones.
var defaultMaxRuns = func() int {
	if twice := 2 * runtime.GOMAXPROCS(0); twice > 8 {
		return twice
	}
	return 8
}()

// Bounds a program that makes a session for each request, while no one busy session can fill it.
var allRuns = make(chan struct{}, 4*defaultMaxRuns)

func newQueue(maxRuns int) queue {
	if maxRuns > 0 {
		return queue{own: make(chan struct{}, maxRuns)}
	}
	return queue{make(chan struct{}, defaultMaxRuns), allRuns}
}

// run calls native in its turn, with options that stop it once ctx is done. It takes the status
// that native returns, which may be nil.
func (q queue) run(ctx context.Context, native func(*C.TN_RunOptions) *C.TF_Status) error {
	done := ctx.Done()
	if ctx.Err() != nil || !enter(q.own, done) {
		return errStopped(ctx)
	}
	defer leave(q.own)
	if q.shared != nil {
		if !enter(q.shared, done) {
			return errStopped(ctx)
		}
		defer leave(q.shared)
	}
	if done == nil {
		return takeError(native(nil))
	}

	stopper := stoppers.Get().(*stopper)
	detach := afterDone(ctx, stopper.stop)
	err := takeError(native(stopper.options))
	if detach() {
		stoppers.Put(stopper)
		return err
	}
	runtime.KeepAlive(stopper) // Its flag stays raised, so it is left to its finalizer.
	if failure, ok := err.(*Error); ok && failure.Code == Cancelled {
		return errStopped(ctx)
	}
	return err
}

func enter(places chan struct{}, done <-chan struct{}) bool {
	select {
	case places <- struct{}{}: // Alone, this costs far less than beside another case.
		return true
	default:
	}
	select {
	case places <- struct{}{}:
		return true
	case <-done:
		return false
	}
}

func leave(places chan struct{}) { <-places }

// stopper is run options with a cancellation. Reusing them keeps a run to one call into C.
type stopper struct {
	options      *C.TN_RunOptions
	cancellation *C.TN_Cancellation
}

var stoppers = sync.Pool{New: func() any {
	s := &stopper{C.TN_NewRunOptions(), C.TN_NewCancellation()}
	C.TN_RunOptionsSetCancellation(s.options, s.cancellation)
	runtime.SetFinalizer(s, func(s *stopper) {
		C.TN_DeleteRunOptions(s.options)
		C.TN_DeleteCancellation(s.cancellation)
	})
	return s
}}

func (s *stopper) stop() {
	C.TN_Cancel(s.cancellation)
	runtime.KeepAlive(s)
}
