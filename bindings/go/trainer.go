package tenon

// #include "bridge.h"
import "C"

import (
	"context"
	"runtime"
	"sync"
	"unsafe"
)

// Loss is what a Trainer minimises. Each is Keras's loss of that name: a mean over the batch. Labels
// have the output's shape, whose last dimension may be left out if it is 1.
type Loss int

// The losses.
const (
	CustomLoss              Loss = C.TN_LOSS_CUSTOM // See TrainerConfig.Custom.
	MeanSquaredError        Loss = C.TN_LOSS_MEAN_SQUARED_ERROR
	MeanAbsoluteError       Loss = C.TN_LOSS_MEAN_ABSOLUTE_ERROR
	Huber                   Loss = C.TN_LOSS_HUBER
	BinaryCrossentropy      Loss = C.TN_LOSS_BINARY_CROSSENTROPY
	CategoricalCrossentropy Loss = C.TN_LOSS_CATEGORICAL_CROSSENTROPY
	// SparseCategoricalCrossentropy takes class numbers as its labels.
	SparseCategoricalCrossentropy Loss = C.TN_LOSS_SPARSE_CATEGORICAL_CROSSENTROPY
)

// TrainerConfig says how a model is trained.
type TrainerConfig struct {
	// Signature is the key of the one to train. The default is "serving_default".
	Signature string
	// Output names the signature's output that the loss compares with labels, if it has several.
	Output string
	Loss   Loss
	// FromLogits tells a cross-entropy that the output is not yet a probability.
	FromLogits bool
	// HuberDelta is where Huber turns linear. The default is 1.
	HuberDelta float64
	// Custom takes the place of Loss: a tensor that the caller added to the model's graph, whose
	// mean is minimised.
	Custom    Output
	Optimizer OptimizerConfig
	// Variables names those to train, as SavedModel.Variables does. The default is all trainable ones
	// that the loss depends on.
	Variables []string
}

// Trainer trains a loaded model in place, even one that was exported only for inference. Other
// goroutines may keep running the model, and see each variable before or after an update, never in
// between. Steps, checkpoints and saves take turns.
type Trainer struct {
	lifetime
	c         *C.TN_Trainer
	session   *Session
	variables []string
	turn      sync.Mutex // The library has its own, but a goroutine that waits there holds a thread.
}

// NewTrainer adds the loss, its gradients and the updates to the model's graph.
func (m *SavedModel) NewTrainer(config TrainerConfig) (*Trainer, error) {
	if err := m.acquire(); err != nil {
		return nil, err
	}
	s := m.session
	defer s.release()
	if config.Optimizer == (OptimizerConfig{}) {
		return nil, errorf(InvalidArgument, "the trainer needs an Optimizer, such as Adam(0.001)")
	}
	if (config.Loss == CustomLoss) != (config.Custom.Op != nil) {
		return nil, errorf(InvalidArgument, "the trainer needs either a Loss or a Custom one")
	}
	var texts cStrings
	defer texts.free()
	count := len(config.Variables)
	names := cArray(unsafe.Slice(texts.addAll(config.Variables), count))
	defer C.free(unsafe.Pointer(names))
	native := C.TN_TrainerConfig{
		loss: C.TN_Loss(config.Loss), from_logits: C.bool(config.FromLogits), huber_delta: C.double(config.HuberDelta),
		optimizer: config.Optimizer.native(), variables: names, num_variables: C.int(count),
	}
	key := config.Signature
	if key == "" {
		key = "serving_default"
	}
	native.signature = m.natives[key].c
	if native.signature == nil && (config.Loss != CustomLoss || config.Signature != "") {
		return nil, m.errNoSignature(key)
	}
	if config.Output != "" {
		native.output = texts.add(config.Output)
	}
	if config.Loss == CustomLoss {
		if err := s.graph.requireOwn(config.Custom.Op, "the custom loss"); err != nil {
			return nil, err
		}
		native.custom_loss = config.Custom.c()
	}

	t := &Trainer{lifetime: lifetime{open: true}, session: s}
	if err := check(func(status *C.TF_Status) { t.c = C.TN_NewTrainer(s.c, &native, status) }); err != nil {
		return nil, err
	}
	t.variables = goStrings(C.TN_TrainerVariables(t.c))
	s.trainers.add(t.c)
	runtime.SetFinalizer(t, (*Trainer).Close)
	return t, nil
}

// Variables returns the names of those that it trains.
func (t *Trainer) Variables() []string { return append([]string{}, t.variables...) }

// Steps returns how many steps it has taken, those of a restored checkpoint included.
func (t *Trainer) Steps() (steps int64) {
	if t.acquireAll() == nil {
		defer t.releaseAll()
		steps = int64(C.TN_TrainerSteps(t.c))
	}
	return steps
}

// SetLearningRate sets the rate of later steps.
func (t *Trainer) SetLearningRate(rate float64) error {
	return t.inTurn(func() error {
		return check(func(status *C.TF_Status) { C.TN_TrainerSetLearningRate(t.c, C.double(rate), status) })
	})
}

// Step returns a batch's loss, and then updates the variables. A step that fails changes nothing.
// inputs go by their names in the signature, or else in the graph, such as a custom loss's
// placeholders. labels may have any real type, and is nil with a custom loss.
func (t *Trainer) Step(inputs map[string]*Tensor, labels *Tensor) (loss float64, err error) {
	err = t.inTurn(func() error {
		return withBatch(inputs, labels, func(batch *C.TN_Batch) error {
			return check(func(status *C.TF_Status) { loss = float64(C.TN_TrainerStep(t.c, batch, status)) })
		})
	})
	return loss, err
}

// Loss returns a batch's loss, and changes nothing. It does not wait for steps.
func (t *Trainer) Loss(ctx context.Context, inputs map[string]*Tensor, labels *Tensor) (loss float64, err error) {
	if err := t.acquireAll(); err != nil {
		return 0, err
	}
	defer t.releaseAll()
	err = withBatch(inputs, labels, func(batch *C.TN_Batch) error {
		return t.session.queue.run(ctx, func(options *C.TN_RunOptions) *C.TF_Status {
			status := C.TF_NewStatus()
			loss = float64(C.TN_TrainerLoss(t.c, options, batch, status))
			return status
		})
	})
	return loss, err
}

// Checkpoint saves the variables, the tables, the optimizer's slots and the step count in directory,
// and returns the checkpoint's prefix. It keeps the latest maxToKeep checkpoints, or all for 0.
func (t *Trainer) Checkpoint(directory string, maxToKeep int) (prefix string, err error) {
	err = t.withPath(directory, func(directory *C.char, status *C.TF_Status) {
		prefix = takeString(C.TN_TrainerCheckpoint(t.c, directory, cIndex(maxToKeep), status))
	})
	return prefix, err
}

// Restore resumes from a prefix that Checkpoint returned, or from a directory's latest checkpoint.
// It restores all or nothing, and leaves the learning rate. If there is none, the code is NotFound.
func (t *Trainer) Restore(path string) error {
	return t.withPath(path, func(path *C.char, status *C.TF_Status) { C.TN_TrainerRestore(t.c, path, status) })
}

// Save is SavedModel.Save between two steps. TensorFlow can load the result.
func (t *Trainer) Save(directory string) error {
	return t.withPath(directory, func(directory *C.char, status *C.TF_Status) { C.TN_TrainerSave(t.c, directory, status) })
}

// Close frees the trainer, as closing its model does. The model keeps its weights. It always returns nil.
func (t *Trainer) Close() error {
	t.close(func() {
		runtime.SetFinalizer(t, nil)
		if t.session.acquire() { // Otherwise the session's Close frees it.
			defer t.session.release()
			t.session.trainers.free(t.c)
		}
	})
	return nil
}

func (t *Trainer) acquireAll() error {
	if !t.acquire() {
		return errClosed("trainer")
	}
	if !t.session.acquire() {
		t.release()
		return errClosed("model's session")
	}
	return nil
}

func (t *Trainer) releaseAll() {
	t.session.release()
	t.release()
}

func (t *Trainer) inTurn(call func() error) error {
	t.turn.Lock()
	defer t.turn.Unlock()
	if err := t.acquireAll(); err != nil {
		return err
	}
	defer t.releaseAll()
	return call()
}

func (t *Trainer) withPath(path string, call func(*C.char, *C.TF_Status)) error {
	return t.inTurn(func() error { return withPath(path, call) })
}

func withBatch(inputs map[string]*Tensor, labels *Tensor, use func(*C.TN_Batch) error) error {
	names := sortedKeys(inputs) // Each order of a map's would be compiled as its own program.
	call := newCall()
	defer call.finish()
	for _, name := range names {
		if !call.feed(inputs[name]) {
			return errBadFeed(inputs[name], name)
		}
		call.name(name, nil)
	}
	batch := C.TN_Batch{names: cArray(call.names), values: cArray(call.tensors), count: C.int(len(names))}
	defer C.free(unsafe.Pointer(batch.names))
	defer C.free(unsafe.Pointer(batch.values))
	if labels != nil {
		if err := call.feeds.tensor(labels, "labels"); err != nil {
			return err
		}
		batch.labels = labels.c
	}
	return use(&batch)
}

// nativeTrainers owns those of a session, since they must be freed before it is.
type nativeTrainers struct {
	mutex sync.Mutex
	open  map[*C.TN_Trainer]bool
}

func (n *nativeTrainers) add(trainer *C.TN_Trainer) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.open == nil {
		n.open = map[*C.TN_Trainer]bool{}
	}
	n.open[trainer] = true
}

func (n *nativeTrainers) free(trainer *C.TN_Trainer) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	delete(n.open, trainer)
	C.TN_DeleteTrainer(trainer)
}

// freeAll is for a session that has no users left.
func (n *nativeTrainers) freeAll() {
	for trainer := range n.open {
		n.free(trainer)
	}
}
