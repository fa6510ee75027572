package tenon

import (
	"context"
	"errors"
	"math"
	"runtime"
	"runtime/pprof"
	"sync"
	"testing"
	"time"
)

func countTo(ctx context.Context, model *SavedModel, limit int64) error {
	_, err := model.RunContext(ctx, "count", map[string]*Tensor{"limit": tensor(limit)})
	return err
}

func awaitRuns(model *SavedModel, count int) {
	for len(model.Session.queue.own) < count {
		time.Sleep(time.Millisecond)
	}
}

func TestCancellingStopsOnlyThatRun(t *testing.T) {
	model := load(t, "sampler")
	var cancels []context.CancelFunc
	results := make(chan error)
	for i := 0; i < 2; i++ {
		ctx, cancel := context.WithCancel(context.Background())
		cancels = append(cancels, cancel)
		go func() { results <- countTo(ctx, model, math.MaxInt64) }()
	}
	for i, cancel := range cancels {
		awaitRuns(model, 2-i)
		expectEqual(t, countTo(context.Background(), model, 10), nil)
		cancel()
		err := <-results
		expectError(t, err, Cancelled)
		expectEqual(t, errors.Is(err, context.Canceled), true)
		expectEqual(t, len(model.Session.queue.own), 1-i)
	}
}

func TestDeadline(t *testing.T) {
	model := load(t, "sampler")
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Millisecond)
	defer cancel()
	err := countTo(ctx, model, math.MaxInt64)
	expectError(t, err, DeadlineExceeded)
	expectEqual(t, errors.Is(err, context.DeadlineExceeded), true)
	_, err = model.Session.RunContext(ctx, nil, nil, nil)
	expectError(t, err, DeadlineExceeded)

	later, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	expectEqual(t, countTo(later, model, 10), nil)
}

func TestLongRunsQueue(t *testing.T) {
	const callers = 2000
	model := must(LoadSavedModel(models+"sampler", []string{"serve"}, &SessionOptions{MaxRuns: 2}))
	defer model.Close()
	threads := pprof.Lookup("threadcreate")
	before := threads.Count()
	ctx, cancel := context.WithCancel(context.Background())
	var started, done sync.WaitGroup
	for i := 0; i < callers; i++ {
		started.Add(1)
		done.Add(1)
		go func() {
			defer done.Done()
			started.Done()
			expectEqual(t, errors.Is(countTo(ctx, model, math.MaxInt64), Cancelled), true)
		}()
	}
	started.Wait()
	awaitRuns(model, 2)
	expectEqual(t, countTo(context.Background(), load(t, "sampler"), 10), nil)
	cancel()
	done.Wait()
	if gained := threads.Count() - before; gained > 50+runtime.GOMAXPROCS(0) {
		t.Errorf("%d callers took %d threads", callers, gained)
	}
}

// Its time per operation is that from cancelling an endless loop until the call returns.
func BenchmarkCancel(b *testing.B) {
	model := load(b, "sampler")
	var total, longest time.Duration
	for i := 0; i < b.N; i++ {
		ctx, cancel := context.WithCancel(context.Background())
		result := make(chan error)
		go func() { result <- countTo(ctx, model, math.MaxInt64) }()
		awaitRuns(model, 1)
		start := time.Now()
		cancel()
		<-result
		took := time.Since(start)
		if total += took; took > longest {
			longest = took
		}
	}
	b.ReportMetric(float64(total)/float64(b.N), "ns/op")
	b.ReportMetric(float64(longest), "longest-ns")
}
