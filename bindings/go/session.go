package tenon

// #include "bridge.h"
import "C"

import (
	"context"
	"runtime"
	"sort"
	"strings"
	"unsafe"
)

// Session runs a graph, and holds the values of its variables and tables.
type Session struct {
	lifetime
	c        *C.TF_Session
	graph    *Graph
	queue    queue
	trainers nativeTrainers
}

// SessionOptions configures a session. A nil pointer means the defaults.
type SessionOptions struct {
	// Target must be empty: sessions run in this process.
	Target string
	// Config is a serialised ConfigProto, of which the thread counts and the timeout are used.
	Config []byte
	// Threads, if positive, is the most threads that one run uses. The default is every core.
	Threads int
	// MaxRuns, if positive, is the most runs of the session that are under way at once. Others wait
	// their turn without an OS thread. The default is twice GOMAXPROCS, and at least 8.
	MaxRuns int
	// MemoryLimit, if positive, is the most bytes that the session may hold and its runs use. The
	// default comes from TENON_MEMORY_LIMIT_MB.
	MemoryLimit int64
	// AllowPaths lets a model that is loaded with these options read and write these files, and all
	// under these folders. Otherwise it reads only its own folder, and touches only paths that are fed.
	AllowPaths []string
	// TrustModel lets a model that is loaded with these options touch any file.
	TrustModel bool
}

// withNative calls create with the native form of the options, and returns the error that it sets.
func (o *SessionOptions) withNative(create func(*C.TF_SessionOptions, *C.TF_Status)) error {
	native := C.TF_NewSessionOptions()
	defer C.TF_DeleteSessionOptions(native)
	if o != nil {
		var texts cStrings
		defer texts.free()
		C.TF_SetTarget(native, texts.add(o.Target))
		config := unsafe.Pointer(first(o.Config))
		if err := check(func(status *C.TF_Status) { C.TF_SetConfig(native, config, C.size_t(len(o.Config)), status) }); err != nil {
			return err
		}
		if o.Threads > 0 {
			C.TN_SessionOptionsSetThreads(native, cIndex(o.Threads))
		}
		C.TN_SessionOptionsSetMemoryLimit(native, C.int64_t(o.MemoryLimit))
		C.TN_SessionOptionsSetTrustModel(native, C.bool(o.TrustModel))
		for _, path := range o.AllowPaths {
			if strings.ContainsRune(path, 0) {
				return errorf(InvalidArgument, "the allowed path %q holds a zero byte", path)
			}
			C.TN_SessionOptionsAllowPath(native, texts.add(path))
		}
	}
	return check(func(status *C.TF_Status) { create(native, status) })
}

// NewSession returns a session on graph, which may still grow.
func NewSession(graph *Graph, options *SessionOptions) (*Session, error) {
	if graph == nil {
		return nil, errorf(InvalidArgument, "the graph is nil")
	}
	if !graph.acquire() {
		return nil, errClosed("graph")
	}
	defer graph.release()
	var session *C.TF_Session
	err := options.withNative(func(native *C.TF_SessionOptions, status *C.TF_Status) {
		session = C.TF_NewSession(graph.c, native, status)
	})
	if err != nil {
		return nil, err
	}
	return adoptSession(session, graph, options), nil
}

func adoptSession(native *C.TF_Session, graph *Graph, options *SessionOptions) *Session {
	maxRuns := 0
	if options != nil {
		maxRuns = options.MaxRuns
	}
	s := &Session{lifetime: lifetime{open: true}, c: native, graph: graph, queue: newQueue(maxRuns)}
	runtime.SetFinalizer(s, (*Session).Close)
	return s
}

// Run feeds tensors to the graph, runs targets, and returns a new tensor for each of fetches.
func (s *Session) Run(feeds map[Output]*Tensor, fetches []Output, targets []*Operation) ([]*Tensor, error) {
	return s.run(context.Background(), nil, feeds, fetches, targets)
}

// RunContext is Run, and stops between two steps, inside loops too, once ctx is done.
func (s *Session) RunContext(ctx context.Context, feeds map[Output]*Tensor, fetches []Output, targets []*Operation) ([]*Tensor, error) {
	return s.run(ctx, nil, feeds, fetches, targets)
}

func (s *Session) run(ctx context.Context, partialRun *C.char, feeds map[Output]*Tensor, fetches []Output, targets []*Operation) ([]*Tensor, error) {
	if !s.acquire() {
		return nil, errClosed("session")
	}
	defer s.release()
	call := newCall()
	defer call.finish()

	fed, err := s.sortedFeeds(feeds)
	if err != nil {
		return nil, err
	}
	for _, feed := range fed {
		if !call.feed(feed.value) {
			return nil, errBadFeed(feed.value, feed.output.Op.Name())
		}
		call.ends = append(call.ends, feed.output.c())
	}
	for _, fetch := range fetches {
		if err := s.graph.requireOwn(fetch.Op, "a fetch"); err != nil {
			return nil, err
		}
		call.fetch()
		call.ends = append(call.ends, fetch.c())
	}
	nodes, err := s.graph.nativeOperations(targets, "a target")
	if err != nil {
		return nil, err
	}

	err = s.queue.run(ctx, func(options *C.TN_RunOptions) *C.TF_Status {
		return C.Run(s.c, options, partialRun, first(call.ends), first(call.tensors), C.int(len(fed)),
			first(call.results), C.int(len(fetches)), first(nodes), C.int(len(nodes)))
	})
	if err != nil {
		return nil, err
	}
	results := make([]*Tensor, len(fetches))
	for i := range results {
		results[i] = adopt(&call.results[i])
	}
	return results, nil
}

// ListDevices returns the devices that the session's operations may name.
func (s *Session) ListDevices() ([]Device, error) {
	if !s.acquire() {
		return nil, errClosed("session")
	}
	defer s.release()
	return listDevices(func(status *C.TF_Status) *C.TF_DeviceList { return C.TF_SessionListDevices(s.c, status) })
}

// Close waits for running calls, and frees the variables, tables and trainers.
func (s *Session) Close() (err error) {
	s.close(func() {
		runtime.SetFinalizer(s, nil)
		s.trainers.freeAll()
		err = check(func(status *C.TF_Status) { C.TF_DeleteSession(s.c, status) })
	})
	return err
}

type feed struct {
	output Output
	value  *Tensor
}

// sortedFeeds undoes a map's random order, for each order would be compiled as its own program.
func (s *Session) sortedFeeds(feeds map[Output]*Tensor) ([]feed, error) {
	sorted := make([]feed, 0, len(feeds))
	for output, value := range feeds {
		if err := s.graph.requireOwn(output.Op, "a feed"); err != nil {
			return nil, err
		}
		sorted = append(sorted, feed{output, value})
	}
	if len(sorted) > 1 {
		sort.Slice(sorted, func(i, j int) bool {
			a, b := sorted[i].output, sorted[j].output
			if a.Op.c == b.Op.c {
				return a.Index < b.Index
			}
			return uintptr(unsafe.Pointer(a.Op.c)) < uintptr(unsafe.Pointer(b.Op.c))
		})
	}
	return sorted, nil
}
