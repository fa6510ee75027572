package op_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	tf "tenon"
	"tenon/op"
)

// loadAsModel writes the graph as a SavedModel whose saver restores the checkpoint at prefix, and
// loads it. dir has its first checkpoint.
func loadAsModel(t *testing.T, dir string, graph *tf.Graph, prefix tf.Output, restore *tf.Operation) *tf.SavedModel {
	field := func(number byte, parts ...string) string {
		payload := strings.Join(parts, "")
		return string(binary.AppendUvarint([]byte{number<<3 | 2}, uint64(len(payload)))) + payload
	}
	var def bytes.Buffer
	must(graph.WriteTo(&def))
	tags, saver := field(1, field(4, "serve")), field(3, field(1, prefix.Op.Name()+":0"), field(3, restore.Name()))
	expectEqual(t, os.WriteFile(filepath.Join(dir, "saved_model.pb"), []byte(field(2, tags, field(2, def.String()), saver)), 0o644), nil)
	model := must(tf.LoadSavedModel(dir, []string{"serve"}, nil))
	t.Cleanup(func() { model.Close() })
	return model
}

func TestAServerAppliesAnIncrement(t *testing.T) {
	const full, incremental = 0, 2
	s := op.NewScope()
	table := newGrowingTable(s)
	prefix, key, stepAndKind := op.Placeholder(s.SubScope("prefix"), tf.String), op.Placeholder(s.SubScope("key"), tf.Int64), op.Placeholder(s, tf.Int64)
	train := op.KvResourceSparseApplyAdagrad(s, table.rows, table.accumulator, constant(s, float32(1)),
		constant(s, [][]float32{{3, 0}}), key, constant(s, int64(1)))
	save := s.AddOperation(tf.OpSpec{
		Type:  "SaveV2",
		Input: []tf.Input{prefix, constant(s, []string{"step", "rows"}), constant(s, []string{"", ""}), tf.OutputList{stepAndKind, table.rows}},
		Attrs: map[string]any{"has_ev": true},
	})
	restore := op.KvResourceImportV3(s.WithControlDependencies(table.initialize), prefix, table.rows,
		constant(s, "rows"), constant(s, int64(-1)), tf.Float, tf.MakeShape(2))
	found := op.KvResourceGather(s, table.rows, constant(s, []int64{10, 20}), constant(s, float32(0)))
	graph := must(s.Finalize())

	dir, trainer := t.TempDir(), must(tf.NewSession(graph, nil))
	must(trainer.Run(nil, nil, []*tf.Operation{table.initialize}))
	trainAndSave := func(id, kind int64, name string) {
		must(trainer.Run(map[tf.Output]*tf.Tensor{key: must(tf.FromSlice([]int64{id}))}, nil, []*tf.Operation{train}))
		feeds := map[tf.Output]*tf.Tensor{prefix: must(tf.Scalar(filepath.Join(dir, name))), stepAndKind: must(tf.FromSlice([]int64{1, kind}))}
		must(trainer.Run(feeds, nil, []*tf.Operation{save}))
	}
	trainAndSave(10, full, "variables/variables")
	trainAndSave(20, incremental, "increment")
	keys := must(must(tf.OpenCheckpoint(filepath.Join(dir, "increment"))).Read("rows-sparse_incr_keys"))
	expectEqual(t, keys.Value(), []int64{20})

	model := loadAsModel(t, dir, graph, prefix, restore)
	served := must(model.Graph.Output(found.Op.Name()))
	expectEqual(t, values(model.Session, served)[0], [][]float32{{0.25, 1}, {1, 1}})
	expectEqual(t, model.Restore(filepath.Join(dir, "increment")), nil)
	expectEqual(t, values(model.Session, served)[0], [][]float32{{0.25, 1}, {0.25, 1}})
}

// Keras 3 under tf.saved_model.save restores a copy of each weight, and computes with the original.
func TestRestoreReachesTheOriginalOfACopy(t *testing.T) {
	s := op.NewScope()
	original := op.VarHandleOp(s.SubScope("original"), tf.Float, tf.ScalarShape(), op.VarHandleOpSharedName("original"))
	copied := op.VarHandleOp(s.SubScope("copy"), tf.Float, tf.ScalarShape(), op.VarHandleOpSharedName("copy"))
	read := op.ReadVariableOp(s, original, tf.Float)
	op.AssignVariableOp(s.SubScope("initializer"), copied, read)
	prefix := op.Placeholder(s, tf.String)
	stored := op.RestoreV2(s, prefix, constant(s, []string{"w"}), constant(s, []string{""}), []tf.DataType{tf.Float})
	restore := op.AssignVariableOp(s, copied, stored[0])

	dir, eager := t.TempDir(), must(tf.NewContext(nil))
	for name, value := range map[string]float32{"variables/variables": 1, "later": 2} {
		variables := map[string]*tf.Variable{"w": must(eager.NewVariable(must(tf.Constant(value))))}
		expectEqual(t, tf.SaveCheckpoint(filepath.Join(dir, name), variables), nil)
	}
	model := loadAsModel(t, dir, must(s.Finalize()), prefix, restore)
	served := must(model.Graph.Output(read.Op.Name()))
	expectEqual(t, values(model.Session, served)[0], float32(1))
	expectEqual(t, model.Restore(filepath.Join(dir, "later")), nil)
	expectEqual(t, values(model.Session, served)[0], float32(2))
}
