package tenon

// #include "bridge.h"
import "C"

import "context"

// SavedModel is a loaded model.
type SavedModel struct {
	Session    *Session
	Graph      *Graph
	Signatures map[string]Signature

	session *Session // The one that owns what natives point to, whatever becomes of Session.
	natives map[string]nativeSignature
}

// Signature names the inputs and outputs of one of a model's computations. A sparse tensor "x"
// appears as "x/indices", "x/values" and "x/dense_shape".
type Signature struct {
	Inputs, Outputs map[string]TensorInfo
	MethodName      string
}

// TensorInfo describes an input or output of a signature.
type TensorInfo struct {
	// Name is the tensor's name in the graph, such as "dense/BiasAdd:0".
	Name  string
	DType DataType
	Shape Shape
}

type nativeSignature struct {
	c               *C.TN_Signature
	inputs, outputs map[string]*C.char // The library's copies of the names.
	outputNames     []string
}

// LoadSavedModel loads the MetaGraph that has exactly these tags, usually []string{"serve"}.
func LoadSavedModel(exportDir string, tags []string, options *SessionOptions) (*SavedModel, error) {
	var texts cStrings
	defer texts.free()
	return loadModel(tags, options, func(options *C.TF_SessionOptions, graph *C.TF_Graph, status *C.TF_Status) *C.TF_Session {
		return C.TF_LoadSessionFromSavedModel(options, nil, texts.add(exportDir), texts.addAll(tags), C.int(len(tags)), graph, nil, status)
	})
}

func loadModel(tags []string, options *SessionOptions, load func(*C.TF_SessionOptions, *C.TF_Graph, *C.TF_Status) *C.TF_Session) (*SavedModel, error) {
	if len(tags) == 0 {
		return nil, errorf(InvalidArgument, `empty tags are not allowed; most models use []string{"serve"}`)
	}
	graph := NewGraph()
	var native *C.TF_Session
	err := options.withNative(func(options *C.TF_SessionOptions, status *C.TF_Status) { native = load(options, graph.c, status) })
	if err != nil {
		graph.Close()
		return nil, err
	}
	model := &SavedModel{Graph: graph, Signatures: map[string]Signature{}, natives: map[string]nativeSignature{}}
	signatures := C.TN_SessionSignatures(native)
	for i, count := C.int(0), C.TN_SignaturesCount(signatures); i < count; i++ {
		model.addSignature(C.TN_SignaturesAt(signatures, i))
	}
	model.session = adoptSession(native, graph, options)
	model.Session = model.session
	return model, nil
}

func (m *SavedModel) addSignature(c *C.TN_Signature) {
	native := nativeSignature{c: c, inputs: map[string]*C.char{}, outputs: map[string]*C.char{}}
	signature := Signature{map[string]TensorInfo{}, map[string]TensorInfo{}, C.GoString(C.TN_SignatureMethodName(c))}
	for i, count := C.int(0), C.TN_SignatureNumInputs(c); i < count; i++ {
		info := C.TN_SignatureInput(c, i)
		name := C.GoString(info.name)
		signature.Inputs[name] = tensorInfo(info)
		native.inputs[name] = info.name
	}
	for i, count := C.int(0), C.TN_SignatureNumOutputs(c); i < count; i++ {
		info := C.TN_SignatureOutput(c, i)
		name := C.GoString(info.name)
		signature.Outputs[name] = tensorInfo(info)
		native.outputs[name] = info.name
		native.outputNames = append(native.outputNames, name)
	}
	key := C.GoString(C.TN_SignatureKey(c))
	m.Signatures[key], m.natives[key] = signature, native
}

func tensorInfo(info *C.TN_TensorInfo) TensorInfo {
	return TensorInfo{C.GoString(info.tensor_name), DataType(info._type), shapeFromC(info.dims, info.num_dims)}
}

// Run runs the signature of that key, usually "serving_default", and returns all its outputs. The
// error for a wrong key or input name lists the right ones.
func (m *SavedModel) Run(key string, inputs map[string]*Tensor) (map[string]*Tensor, error) {
	return m.RunContext(context.Background(), key, inputs)
}

// RunContext is Run, and stops between two steps, inside loops too, once ctx is done. The error then
// matches both ctx.Err() and the code Cancelled or DeadlineExceeded.
func (m *SavedModel) RunContext(ctx context.Context, key string, inputs map[string]*Tensor) (map[string]*Tensor, error) {
	outputs := map[string]*Tensor{}
	if err := m.RunInto(ctx, key, inputs, outputs); err != nil {
		return nil, err
	}
	return outputs, nil
}

// RunInto is RunContext for a caller that keeps the map of outputs. It computes those that the map
// names, or all if it is empty. A nil entry gets a new tensor. Any other is closed and then reused
// for the result, so no other goroutine may be using it. With reused tensors of unchanged
// shapes, and a ctx that cannot be cancelled, a call allocates no Go memory. A failure leaves the map
// and its tensors as they were.
func (m *SavedModel) RunInto(ctx context.Context, key string, inputs, outputs map[string]*Tensor) error {
	if outputs == nil {
		return errorf(InvalidArgument, "the map of outputs is nil")
	}
	if err := m.acquire(); err != nil {
		return err
	}
	defer m.session.release()
	signature, ok := m.natives[key]
	if !ok {
		return m.errNoSignature(key)
	}
	call := newCall()
	defer call.finish()
	for name, value := range inputs {
		if !call.feed(value) {
			return errBadFeed(value, name)
		}
		call.name(name, signature.inputs)
	}
	// The signature's order, since each order of a map's would be compiled as its own program.
	for _, name := range signature.outputNames {
		if _, wanted := outputs[name]; wanted || len(outputs) == 0 {
			call.fetchNamed(name, signature.outputs)
		}
	}
	if len(call.results) < len(outputs) {
		for name := range outputs {
			if signature.outputs[name] == nil {
				call.fetchNamed(name, nil) // The library's error lists the right names.
			}
		}
	}

	err := m.session.queue.run(ctx, func(options *C.TN_RunOptions) *C.TF_Status {
		return C.RunSignature(m.session.c, options, signature.c, first(call.names), first(call.tensors),
			C.int(len(inputs)), first(call.results), C.int(len(call.results)))
	})
	if err != nil {
		return err
	}
	call.feeds.release() // An input may be reused for an output.
	for i, name := range call.fetched {
		if tensor := outputs[name]; tensor != nil && tensor.c != nil { // Only our own can have a finalizer.
			tensor.Close()
			tensor.take(&call.results[i])
		} else {
			outputs[name] = adopt(&call.results[i])
		}
	}
	return nil
}

// Restore gives the model the values of another checkpoint with the same keys, such as the
// "variables/variables" of a later export. An incremental checkpoint updates its embedding tables.
// Other goroutines may keep running the model, and see each variable before or after its change.
// After a failure every variable has its earlier value again; tables restored by then stay so.
func (m *SavedModel) Restore(prefix string) error {
	return m.withPath(prefix, func(prefix *C.char, status *C.TF_Status) { C.TN_SessionRestore(m.session.c, prefix, status) })
}

// Save writes the model as it was loaded, with the present values of its variables and tables.
// It replaces a model in that directory atomically. Other goroutines may keep running the model;
// while they train it, use Trainer.Save, which falls between two steps.
func (m *SavedModel) Save(directory string) error {
	return m.withPath(directory, func(directory *C.char, status *C.TF_Status) { C.TN_SessionSave(m.session.c, directory, status) })
}

// VariableInfo describes one of a model's variables.
type VariableInfo struct {
	Name      string
	DType     DataType
	Shape     Shape
	Trainable bool
}

// Variables lists the variables that have values.
func (m *SavedModel) Variables() ([]VariableInfo, error) {
	if err := m.acquire(); err != nil {
		return nil, err
	}
	defer m.session.release()
	var list *C.TN_Variables
	if err := check(func(status *C.TF_Status) { list = C.TN_SessionVariables(m.session.c, status) }); err != nil {
		return nil, err
	}
	defer C.TN_DeleteVariables(list)
	variables := make([]VariableInfo, C.TN_VariablesCount(list))
	for i := range variables {
		info := C.TN_VariablesAt(list, C.int(i))
		variables[i] = VariableInfo{C.GoString(info.name), DataType(info._type), shapeFromC(info.dims, info.num_dims), bool(info.trainable)}
	}
	return variables, nil
}

// ReadVariable returns a copy of the value of the variable that Variables calls name.
func (m *SavedModel) ReadVariable(name string) (*Tensor, error) {
	if err := m.acquire(); err != nil {
		return nil, err
	}
	defer m.session.release()
	var texts cStrings
	defer texts.free()
	return makeTensor(func(status *C.TF_Status) *C.TF_Tensor {
		return C.TN_SessionReadVariable(m.session.c, texts.add(name), status)
	})
}

// acquire keeps the session open until the caller releases it.
func (m *SavedModel) acquire() error {
	if m == nil || m.session == nil || !m.session.acquire() {
		return errClosed("model's session")
	}
	return nil
}

func (m *SavedModel) withPath(path string, call func(*C.char, *C.TF_Status)) error {
	if err := m.acquire(); err != nil {
		return err
	}
	defer m.session.release()
	return withPath(path, call)
}

// errNoSignature takes its words, which list the keys, from the library.
func (m *SavedModel) errNoSignature(key string) error {
	var texts cStrings
	defer texts.free()
	err := check(func(status *C.TF_Status) {
		C.TN_SignaturesFind(C.TN_SessionSignatures(m.session.c), texts.add(key), status)
	})
	if err == nil { // C saw only the part before a zero byte.
		return errorf(NotFound, "the model has no signature %q", key)
	}
	return err
}

// Close closes the model's session and graph.
func (m *SavedModel) Close() error {
	defer m.Graph.Close()
	return m.Session.Close()
}
