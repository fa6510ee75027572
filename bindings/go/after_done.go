//go:build go1.21

package tenon

import "context"

// afterDone calls f on another goroutine once ctx is done, unless detach is called first, which then
// returns true.
func afterDone(ctx context.Context, f func()) (detach func() bool) { return context.AfterFunc(ctx, f) }
