package tenon

// #include "bridge.h"
import "C"

import (
	"strings"
	"sync"
)

// call holds the arguments of one run, and keeps its feeds open. They are pooled, since all that C
// sees must be on the heap.
type call struct {
	feeds   held
	tensors []*C.TF_Tensor // The feeds, then room for the fetches.
	ends    []C.TF_Output  // Likewise, for a run by outputs,
	names   []*C.char      // or for one by signature.
	fetched []string
	results []C.DescribedTensor
	texts   cStrings
}

var calls = sync.Pool{New: func() any { return new(call) }}

func newCall() *call { return calls.Get().(*call) }

// feed adds the next feed, unless it is nil or closed.
func (c *call) feed(t *Tensor) bool {
	if t == nil || !c.feeds.add(&t.lifetime) {
		return false
	}
	c.tensors = append(c.tensors, t.c)
	return true
}

// fetch makes room for a result. The feeds come first.
func (c *call) fetch() {
	c.tensors = append(c.tensors, nil)
	c.results = append(c.results, C.DescribedTensor{})
}

func (c *call) fetchNamed(name string, known map[string]*C.char) {
	c.fetch()
	c.name(name, known)
	c.fetched = append(c.fetched, name)
}

// name names the next feed or fetch.
func (c *call) name(name string, known map[string]*C.char) {
	native := known[name]
	if native == nil { // C would take the part before a zero byte for a name that it knows.
		native = c.texts.add(strings.ReplaceAll(name, "\x00", `\0`))
	}
	c.names = append(c.names, native)
}

func (c *call) finish() {
	c.feeds.release()
	c.texts.free()
	c.tensors, c.ends, c.names = emptied(c.tensors), emptied(c.ends), emptied(c.names)
	c.fetched, c.results = emptied(c.fetched), emptied(c.results)
	calls.Put(c)
}

// emptied leaves no pointer to freed C memory behind, where Go's heap might later lie.
func emptied[T any](items []T) []T {
	var zero T
	for i := range items {
		items[i] = zero
	}
	return items[:0]
}

func errBadFeed(t *Tensor, name string) error {
	if t == nil {
		return errorf(InvalidArgument, "the tensor for %q is nil", name)
	}
	return errorf(FailedPrecondition, "the tensor for %q is closed", name)
}
