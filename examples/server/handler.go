package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	tf "tenon"
)

const maxRequestBytes = 16 << 20

type request struct {
	Signature string           `json:"signature"`
	Inputs    map[string]input `json:"inputs"`
}

// input is a tensor whose values are flat. The signature gives their type.
type input struct {
	Shape  []int64         `json:"shape"`
	Values json.RawMessage `json:"values"`
}

type response struct {
	Version int            `json:"version"`
	Outputs map[string]any `json:"outputs"`
}

func newHandler(models *versions, timeout time.Duration) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/predict", func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			http.Error(w, "use POST", http.StatusMethodNotAllowed)
			return
		}
		asked := request{Signature: "serving_default"}
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&asked); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		// A client that hangs up cancels its run.
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		answer, err := predict(ctx, models, asked)
		if err != nil {
			http.Error(w, err.Error(), statusOf(err))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Write(answer)
	})
	return mux
}

func predict(ctx context.Context, models *versions, asked request) ([]byte, error) {
	version := models.acquire()
	defer version.users.Done()
	inputs := map[string]*tf.Tensor{}
	for name, given := range asked.Inputs {
		info, ok := version.model.Signatures[asked.Signature].Inputs[name]
		if !ok {
			return nil, fmt.Errorf("%w: signature %q has no input %q", tf.InvalidArgument, asked.Signature, name)
		}
		tensor, err := given.tensor(info.DType)
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", name, err)
		}
		defer tensor.Close()
		inputs[name] = tensor
	}
	outputs, err := version.model.RunContext(ctx, asked.Signature, inputs)
	if err != nil {
		return nil, err
	}
	answer := response{version.number, map[string]any{}}
	for name, tensor := range outputs {
		answer.Outputs[name] = tensor.Value()
		tensor.Close()
	}
	return json.Marshal(answer)
}

func (in input) tensor(dtype tf.DataType) (*tf.Tensor, error) {
	switch dtype {
	case tf.Float:
		return decode[float32](in)
	case tf.Double:
		return decode[float64](in)
	case tf.Int32:
		return decode[int32](in)
	case tf.Int64:
		return decode[int64](in)
	case tf.Uint8:
		return decode[uint8](in)
	case tf.Bool:
		return decode[bool](in)
	case tf.String:
		return decode[string](in)
	}
	return nil, fmt.Errorf("%w: this server takes no %v", tf.Unimplemented, dtype)
}

func decode[T tf.Element](in input) (*tf.Tensor, error) {
	var values []T
	if err := json.Unmarshal(in.Values, &values); err != nil {
		return nil, fmt.Errorf("%w: %v", tf.InvalidArgument, err)
	}
	if in.Shape != nil && len(in.Shape) == 0 && len(values) == 1 {
		return tf.Scalar(values[0])
	}
	return tf.FromSlice(values, in.Shape...)
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, tf.InvalidArgument), errors.Is(err, tf.NotFound):
		return http.StatusBadRequest
	case errors.Is(err, tf.Unimplemented):
		return http.StatusNotImplemented
	case errors.Is(err, context.DeadlineExceeded):
		return http.StatusGatewayTimeout
	}
	return http.StatusInternalServerError
}
