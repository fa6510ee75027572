package tenon

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
)

const models = "../../tests/models/"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tensor(value any) *Tensor { return must(NewTensor(value)) }

func expectEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func expectError(t *testing.T, err error, code Code, words ...string) {
	t.Helper()
	if !errors.Is(err, code) {
		t.Fatalf("got error %#v, want one with the code %q", err, code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error %q does not mention %q", err, word)
		}
	}
}

func load(t testing.TB, name string) *SavedModel {
	model := must(LoadSavedModel(models+name, []string{"serve"}, nil))
	t.Cleanup(func() { model.Close() })
	return model
}

func frozenGraph(t *testing.T) *Graph {
	graph := NewGraph()
	if err := graph.Import(must(os.ReadFile(models+"frozen.pb")), ""); err != nil {
		t.Fatal(err)
	}
	return graph
}
