//go:build !go1.21

package tenon

import "context"

// afterDone stands in for context.AfterFunc, at the price of a goroutine. Call detach once.
func afterDone(ctx context.Context, f func()) (detach func() bool) {
	detached, called := make(chan struct{}), make(chan struct{})
	go func() {
		select {
		case <-detached:
		case <-ctx.Done():
			f()
			close(called)
		}
	}()
	return func() bool {
		select {
		case detached <- struct{}{}:
			return true
		case <-called:
			return false
		}
	}
}
