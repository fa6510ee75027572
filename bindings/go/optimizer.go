package tenon

// #include "bridge.h"
import "C"

import (
	"runtime"
	"sync"
	"unsafe"
)

// OptimizerConfig chooses an optimizer, for a Trainer or for eager variables. Start from SGD, Adam or
// the like, which give Keras's defaults. Each ignores the fields that it has no use for.
type OptimizerConfig struct {
	LearningRate float64
	// WeightDecay, times the learning rate, is the share that each step first takes off a variable.
	WeightDecay float64
	// V1 follows compat.v1.train where that differs from Keras.
	V1 bool

	Momentum                                     float64 // Momentum, RMSProp.
	Epsilon                                      float64 // Adagrad, RMSProp, Adam.
	InitialAccumulator                           float64 // Adagrad, FTRL.
	Rho                                          float64 // RMSProp.
	Beta1, Beta2                                 float64 // Adam.
	LearningRatePower, L1, L2, L2Shrinkage, Beta float64 // FTRL.
	Nesterov                                     bool    // Momentum.
	Centered                                     bool    // RMSProp.
	AMSGrad                                      bool    // Adam.

	kind C.TN_OptimizerKind
}

// SGD is plain gradient descent.
func SGD(learningRate float64) OptimizerConfig { return defaults(C.TN_OPTIMIZER_SGD, learningRate) }

// Momentum is gradient descent with a momentum of 0.9.
func Momentum(learningRate float64) OptimizerConfig {
	return defaults(C.TN_OPTIMIZER_MOMENTUM, learningRate)
}

// Adagrad scales each element's steps down by the sum of its squared gradients.
func Adagrad(learningRate float64) OptimizerConfig {
	return defaults(C.TN_OPTIMIZER_ADAGRAD, learningRate)
}

// RMSProp scales them by a moving average instead.
func RMSProp(learningRate float64) OptimizerConfig {
	return defaults(C.TN_OPTIMIZER_RMSPROP, learningRate)
}

// FTRL is "follow the regularised leader", for large sparse models.
func FTRL(learningRate float64) OptimizerConfig { return defaults(C.TN_OPTIMIZER_FTRL, learningRate) }

// Adam keeps moving averages of the gradients and of their squares.
func Adam(learningRate float64) OptimizerConfig { return defaults(C.TN_OPTIMIZER_ADAM, learningRate) }

// AdamW is Adam with weight decay.
func AdamW(learningRate float64) OptimizerConfig { return defaults(C.TN_OPTIMIZER_ADAMW, learningRate) }

func defaults(kind C.TN_OptimizerKind, learningRate float64) OptimizerConfig {
	c := C.TN_DefaultOptimizer(kind)
	return OptimizerConfig{
		kind: kind, LearningRate: learningRate, WeightDecay: float64(c.weight_decay), V1: bool(c.v1),
		Momentum: float64(c.momentum), Epsilon: float64(c.epsilon), InitialAccumulator: float64(c.initial_accumulator),
		Rho: float64(c.rho), Beta1: float64(c.beta1), Beta2: float64(c.beta2),
		LearningRatePower: float64(c.learning_rate_power), L1: float64(c.l1), L2: float64(c.l2),
		L2Shrinkage: float64(c.l2_shrinkage), Beta: float64(c.beta),
		Nesterov: bool(c.nesterov), Centered: bool(c.centered), AMSGrad: bool(c.amsgrad),
	}
}

func (o OptimizerConfig) native() C.TN_OptimizerConfig {
	return C.TN_OptimizerConfig{
		kind: o.kind, learning_rate: C.double(o.LearningRate), weight_decay: C.double(o.WeightDecay), v1: C.bool(o.V1),
		momentum: C.double(o.Momentum), epsilon: C.double(o.Epsilon), initial_accumulator: C.double(o.InitialAccumulator),
		rho: C.double(o.Rho), beta1: C.double(o.Beta1), beta2: C.double(o.Beta2),
		learning_rate_power: C.double(o.LearningRatePower), l1: C.double(o.L1), l2: C.double(o.L2),
		l2_shrinkage: C.double(o.L2Shrinkage), beta: C.double(o.Beta),
		nesterov: C.bool(o.Nesterov), centered: C.bool(o.Centered), amsgrad: C.bool(o.AMSGrad),
	}
}

// Optimizer updates eager variables, and keeps their slots. Calls take turns.
type Optimizer struct {
	lifetime
	c       *C.TN_Optimizer
	context *Context
	config  OptimizerConfig
	turn    sync.Mutex // The library has its own, but a goroutine that waits there holds a thread.
}

// NewOptimizer returns an optimizer that has taken no steps.
func (c *Context) NewOptimizer(config OptimizerConfig) (*Optimizer, error) {
	native := config.native()
	var created *C.TN_Optimizer
	if err := c.use(func(status *C.TF_Status) { created = C.TN_NewOptimizer(c.c, &native, status) }); err != nil {
		return nil, err
	}
	o := &Optimizer{lifetime: lifetime{open: true}, c: created, context: c, config: config}
	runtime.SetFinalizer(o, (*Optimizer).Close)
	return o, nil
}

// Apply takes one step. A variable without a gradient is skipped. If a gradient does not fit its
// variable, nothing changes.
func (o *Optimizer) Apply(variables []*Variable, gradients []Gradient) error {
	if len(variables) != len(gradients) {
		return errorf(InvalidArgument, "there are %d variables, but %d gradients", len(variables), len(gradients))
	}
	var open held
	defer open.release()
	handles, err := open.handles(handlesOf(variables), "a variable")
	if err != nil {
		return err
	}
	allOpen := true
	part := func(handle *TensorHandle) *C.TFE_TensorHandle {
		if handle == nil {
			return nil
		}
		allOpen = allOpen && open.add(&handle.lifetime)
		return handle.c
	}
	natives := make([]C.TN_EagerGradient, len(gradients))
	for i, g := range gradients {
		natives[i] = C.TN_EagerGradient{values: part(g.Values), indices: part(g.Indices), dense_shape: part(g.DenseShape)}
	}
	if !allOpen {
		return errClosed("gradient")
	}
	return o.use(func(status *C.TF_Status) {
		C.TN_OptimizerApply(o.c, first(handles), first(natives), C.int(len(natives)), status)
	})
}

// Minimize records loss on a new tape, applies its gradients to variables, and returns the loss.
func (o *Optimizer) Minimize(loss func() (*TensorHandle, error), variables ...*Variable) (*TensorHandle, error) {
	tape, err := o.context.NewTape(nil)
	if err != nil {
		return nil, err
	}
	defer tape.Close()
	var value *TensorHandle
	if err := tape.Record(func() (err error) { value, err = loss(); return err }); err != nil {
		return nil, err
	}
	gradients, err := tape.Gradient(value, handlesOf(variables)...)
	if err != nil {
		return nil, err
	}
	connected := false
	for _, gradient := range gradients {
		defer gradient.Close()
		connected = connected || gradient.Values != nil
	}
	if !connected {
		return nil, errorf(InvalidArgument, "the loss has no gradient for any of the variables; it must read them itself")
	}
	if err := o.Apply(variables, gradients); err != nil {
		return nil, err
	}
	return value, nil
}

// SetLearningRate sets the rate of later steps.
func (o *Optimizer) SetLearningRate(rate float64) error {
	return o.use(func(status *C.TF_Status) { C.TN_OptimizerSetLearningRate(o.c, C.double(rate), status) })
}

// State returns the optimizer's own variables for those that it trains, ready for SaveCheckpoint and
// RestoreCheckpoint: "optimizer/steps", and "optimizer/<name>/<slot>" for each slot.
func (o *Optimizer) State(variables map[string]*Variable) (map[string]*Variable, error) {
	var steps *C.TFE_TensorHandle
	if err := o.use(func(status *C.TF_Status) { steps = C.TN_OptimizerSteps(o.c, status) }); err != nil {
		return nil, err
	}
	state := map[string]*Variable{"optimizer/steps": {o.context, adoptHandle(steps), Int64}}
	var plan *C.TN_UpdatePlan
	config := o.config.native()
	if err := check(func(status *C.TF_Status) { plan = C.TN_NewUpdatePlan(&config, C.TN_UPDATE_RESOURCE, false, status) }); err != nil {
		return nil, err
	}
	defer C.TN_DeleteUpdatePlan(plan)
	var open held
	defer open.release()
	for name, variable := range variables {
		handles, err := open.handles(handlesOf([]*Variable{variable}), "variable "+name)
		if err != nil {
			return nil, err
		}
		for _, slot := range unsafe.Slice(plan.slots, plan.num_slots) {
			var native *C.TFE_TensorHandle
			if err := o.use(func(status *C.TF_Status) { native = C.TN_OptimizerSlot(o.c, handles[0], slot.name, status) }); err != nil {
				return nil, err
			}
			state["optimizer/"+name+"/"+C.GoString(slot.name)] = &Variable{o.context, adoptHandle(native), variable.dtype}
		}
	}
	return state, nil
}

// Close frees the slots. It always returns nil.
func (o *Optimizer) Close() error {
	o.close(func() {
		runtime.SetFinalizer(o, nil)
		C.TN_DeleteOptimizer(o.c)
	})
	return nil
}

func (o *Optimizer) use(call func(*C.TF_Status)) error {
	o.turn.Lock()
	defer o.turn.Unlock()
	return use(&o.lifetime, "optimizer", call)
}
