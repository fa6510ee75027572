package tenon

import "sync"

// lifetime keeps a native object from being freed, by Close or by its owner's finalizer, between
// acquire and release. Its zero value is closed, so an owner that this package did not make is too.
type lifetime struct {
	mutex sync.RWMutex
	open  bool
}

// acquire reports whether the object is open. It never blocks: only a Close holds the lock
// exclusively, and waiting behind one would deadlock a call that acquires several objects.
func (l *lifetime) acquire() bool {
	if !l.mutex.TryRLock() {
		return false
	}
	if !l.open {
		l.mutex.RUnlock()
		return false
	}
	return true
}

func (l *lifetime) release() { l.mutex.RUnlock() }

// close waits for the object's users, and then calls free unless it is closed already.
func (l *lifetime) close(free func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.open {
		l.open = false
		free()
	}
}

// held keeps objects open, for a call that needs many.
type held []*lifetime

// add reports whether the object is open.
func (h *held) add(l *lifetime) bool {
	if !l.acquire() {
		return false
	}
	*h = append(*h, l)
	return true
}

func (h *held) release() {
	for i, l := range *h {
		l.release()
		(*h)[i] = nil
	}
	*h = (*h)[:0]
}

// tensor adds t, unless it is nil or closed. The error calls it the tensor for name.
func (h *held) tensor(t *Tensor, name string) error {
	if t == nil || !h.add(&t.lifetime) {
		return errBadFeed(t, name)
	}
	return nil
}
