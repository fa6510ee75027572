package tenon

import (
	"errors"
	"runtime"
	"sync"
	"testing"
)

func TestRunAfterTheGraphIsClosed(t *testing.T) {
	graph := frozenGraph(t)
	x, y, first := graph.Operation("x").Output(0), graph.Operation("y").Output(0), graph.Operation("first")
	session := must(NewSession(graph, &SessionOptions{Threads: 1}))
	defer session.Close()
	graph.Close()
	runtime.GC()
	results := must(session.Run(map[Output]*Tensor{x: tensor([][]float32{{1, 0}})}, []Output{y, x}, nil))
	expectEqual(t, results[0].Value(), [][]float32{{3, 4}})
	expectEqual(t, results[1].Value(), [][]float32{{1, 0}})
	expectEqual(t, len(must(session.Run(nil, nil, []*Operation{first}))), 0)
}

func TestBadRunsAreErrors(t *testing.T) {
	graph := frozenGraph(t)
	x, y := graph.Operation("x").Output(0), graph.Operation("y").Output(0)
	session := must(NewSession(graph, nil))
	defer session.Close()
	run := func(value *Tensor, fetch Output) error {
		_, err := session.Run(map[Output]*Tensor{x: value}, []Output{fetch}, nil)
		return err
	}
	good, closed := tensor([][]float32{{1, 0}}), tensor([][]float32{{1, 0}})
	closed.Close()

	expectError(t, run(nil, y), InvalidArgument, `"x"`, "nil")
	expectError(t, run(closed, y), FailedPrecondition, `"x"`, "closed")
	expectError(t, run(tensor([][]int32{{1, 0}}), y), InvalidArgument, "float32", "int32")
	expectError(t, run(tensor([][]float32{{1, 2, 3}}), y), InvalidArgument, "product")
	expectError(t, run(good, graph.Operation("typo").Output(0)), InvalidArgument, "nil operation")
	expectError(t, run(good, frozenGraph(t).Operation("y").Output(0)), InvalidArgument, "another graph")
	expectEqual(t, run(good, y.Op.Output(3)) != nil, true)
	_, err := session.Run(nil, []Output{y}, nil)
	expectError(t, err, InvalidArgument, "x")
	expectEqual(t, run(good, y), nil)
}

func TestSessionOptions(t *testing.T) {
	oneThread := []byte{0x10, 1, 0x28, 1}
	expectEqual(t, must(NewSession(NewGraph(), &SessionOptions{Config: oneThread})).Close(), nil)
	_, err := NewSession(NewGraph(), &SessionOptions{Config: []byte{0xff}})
	expectError(t, err, InvalidArgument)
	_, err = NewSession(NewGraph(), &SessionOptions{Target: "elsewhere"})
	expectError(t, err, Unimplemented, "elsewhere")
	_, err = NewSession(nil, nil)
	expectError(t, err, InvalidArgument)
}

// Every run either gives the right answer or says that something is closed.
func TestCloseDuringRuns(t *testing.T) {
	for _, closeFeed := range []bool{false, true} {
		model := load(t, "sampler")
		limit := tensor(int64(2000))
		var running, done sync.WaitGroup
		for i := 0; i < 8; i++ {
			running.Add(1)
			done.Add(1)
			go func() {
				defer done.Done()
				var once sync.Once
				defer once.Do(running.Done)
				for {
					outputs, err := model.Run("count", map[string]*Tensor{"limit": limit})
					if err != nil {
						expectEqual(t, errors.Is(err, FailedPrecondition), true)
						return
					}
					expectEqual(t, outputs["reached"].Value(), int64(2000))
					once.Do(running.Done)
				}
			}()
		}
		running.Wait()
		if closeFeed {
			expectEqual(t, limit.Close(), nil)
		} else {
			expectEqual(t, model.Session.Close(), nil)
		}
		done.Wait()
	}
}

func TestClosedSession(t *testing.T) {
	session := must(NewSession(frozenGraph(t), nil))
	expectEqual(t, session.Close(), nil)
	expectEqual(t, session.Close(), nil)
	_, err := session.Run(nil, nil, nil)
	expectError(t, err, FailedPrecondition, "closed")
}
