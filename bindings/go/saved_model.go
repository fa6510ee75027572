package tenon

// #include "bridge.h"
import "C"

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
	c           *C.TN_Signature
	inputNames  map[string]*C.char
	outputNames []string
}

// LoadSavedModel loads the MetaGraph that has exactly these tags, usually []string{"serve"}.
func LoadSavedModel(exportDir string, tags []string, options *SessionOptions) (*SavedModel, error) {
	if len(tags) == 0 {
		return nil, errorf(InvalidArgument, `empty tags are not allowed; most models use []string{"serve"}`)
	}
	var cTags, texts cStrings
	defer cTags.free()
	defer texts.free()
	for _, tag := range tags {
		cTags.add(tag)
	}
	graph := NewGraph()
	var native *C.TF_Session
	err := options.withNative(func(options *C.TF_SessionOptions, status *C.TF_Status) {
		native = C.TF_LoadSessionFromSavedModel(options, nil, texts.add(exportDir), &cTags[0], C.int(len(cTags)), graph.c, nil, status)
	})
	if err != nil {
		graph.Close()
		return nil, err
	}
	model := &SavedModel{Graph: graph, Signatures: map[string]Signature{}, natives: map[string]nativeSignature{}}
	signatures := C.TN_SessionSignatures(native)
	for i, count := C.int(0), C.TN_SignaturesCount(signatures); i < count; i++ {
		model.addSignature(C.TN_SignaturesAt(signatures, i))
	}
	model.session = adoptSession(native, graph)
	model.Session = model.session
	return model, nil
}

func (m *SavedModel) addSignature(c *C.TN_Signature) {
	native := nativeSignature{c: c, inputNames: map[string]*C.char{}}
	signature := Signature{map[string]TensorInfo{}, map[string]TensorInfo{}, C.GoString(C.TN_SignatureMethodName(c))}
	for i, count := C.int(0), C.TN_SignatureNumInputs(c); i < count; i++ {
		info := C.TN_SignatureInput(c, i)
		name := C.GoString(info.name)
		signature.Inputs[name] = tensorInfo(info)
		native.inputNames[name] = info.name
	}
	for i, count := C.int(0), C.TN_SignatureNumOutputs(c); i < count; i++ {
		info := C.TN_SignatureOutput(c, i)
		name := C.GoString(info.name)
		signature.Outputs[name] = tensorInfo(info)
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
	if m.session == nil || !m.session.acquire() {
		return nil, errClosed("model's session")
	}
	defer m.session.release()
	var texts cStrings
	defer texts.free()
	signature, ok := m.natives[key]
	if !ok {
		return nil, m.errNoSignature(key)
	}

	names := make([]*C.char, 0, len(inputs))
	call := newCall(len(inputs), len(signature.outputNames))
	defer call.release()
	for name, value := range inputs {
		if !call.feed(value) {
			return nil, errBadFeed(value, name)
		}
		cName, ok := signature.inputNames[name]
		if !ok {
			cName = texts.add(name)
		}
		names = append(names, cName)
	}

	status := C.RunSignature(m.session.c, signature.c, first(names), first(call.tensors),
		C.int(len(inputs)), first(call.results), C.int(len(call.results)))
	if err := takeError(status); err != nil {
		return nil, err
	}
	outputs := make(map[string]*Tensor, len(call.results))
	for i, name := range signature.outputNames {
		outputs[name] = adopt(&call.results[i])
	}
	return outputs, nil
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
