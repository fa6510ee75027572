package tenon

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
)

// readerModel returns the text of a model that reads path, and that has an asset of the given name.
func readerModel(path, asset string) []byte {
	return []byte(fmt.Sprintf(`meta_graphs {
  meta_info_def { tags: "serve" }
  graph_def {
    node { name: "path" op: "Const"
      attr { key: "dtype" value { type: DT_STRING } }
      attr { key: "value" value { tensor { dtype: DT_STRING tensor_shape {} string_val: %q } } } }
    node { name: "text" op: "ReadFile" input: "path" }
  }
  signature_def { key: "read" value { outputs { key: "text" value { name: "text:0" } } } }
  asset_file_def { tensor_info { name: "path:0" } filename: %q }
}`, path, asset))
}

func writeFile(t *testing.T, path string, data []byte) string {
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestALoadedModelIsConfined(t *testing.T) {
	folder, serve := t.TempDir(), []string{"serve"}
	secret := writeFile(t, filepath.Join(t.TempDir(), "secret"), []byte("secret"))
	writeFile(t, filepath.Join(folder, "saved_model.pbtxt"), readerModel(secret, "words"))
	files := fstest.MapFS{"saved_model.pbtxt": {Data: readerModel(secret, "words")}}

	for _, model := range []*SavedModel{must(LoadSavedModel(folder, serve, nil)), must(LoadSavedModelFS(files, ".", serve, nil))} {
		_, err := model.Run("read", nil)
		expectError(t, err, PermissionDenied, secret, "AllowPaths", "TrustModel", "TENON_TRUST_MODELS")

		path, text := model.Graph.Operation("path").Output(0), model.Graph.Operation("text").Output(0)
		fed := must(model.Session.Run(map[Output]*Tensor{path: tensor(secret)}, []Output{text}, nil))
		expectEqual(t, fed[0].Value(), "secret")

		own := must(model.Graph.AddOperation(OpSpec{Type: "ReadFile", Name: "own", Input: []Input{path}}))
		expectEqual(t, must(model.Session.Run(nil, []Output{own.Output(0)}, nil))[0].Value(), "secret")

		// The rules go with the nodes, not with the session.
		other := must(NewSession(model.Graph, nil))
		_, err = other.Run(nil, []Output{text}, nil)
		expectError(t, err, PermissionDenied)
		other.Close()
		model.Close()
	}
	for _, options := range []*SessionOptions{{AllowPaths: []string{filepath.Dir(secret)}}, {TrustModel: true}} {
		model := must(LoadSavedModel(folder, serve, options))
		expectEqual(t, must(model.Run("read", nil))["text"].Value(), "secret")
		model.Close()
	}
}

func TestAnAssetCannotLeaveTheFolder(t *testing.T) {
	files := fstest.MapFS{"saved_model.pbtxt": {Data: readerModel("", "../../outside")}}
	_, err := LoadSavedModelFS(files, ".", []string{"serve"}, nil)
	expectError(t, err, PermissionDenied, "outside")

	model := must(LoadSavedModelFS(files, ".", []string{"serve"}, &SessionOptions{TrustModel: true}))
	defer model.Close()
	expectError(t, model.Save(filepath.Join(t.TempDir(), "again")), InvalidArgument, "within assets/")
}

func TestEndlessAssetsAreNotSaved(t *testing.T) {
	folder := t.TempDir()
	assets := filepath.Join(folder, "assets")
	writeFile(t, filepath.Join(folder, "saved_model.pbtxt"), readerModel("", "words"))
	if err := os.Mkdir(assets, 0o700); err != nil {
		t.Fatal(err)
	}
	for i := 0; i < 30; i++ {
		if err := os.Symlink(".", filepath.Join(assets, fmt.Sprint(i))); err != nil {
			t.Fatal(err)
		}
	}
	model := must(LoadSavedModel(folder, []string{"serve"}, nil))
	defer model.Close()
	expectError(t, model.Save(filepath.Join(t.TempDir(), "again")), ResourceExhausted, "limit of 50000 files")
}

func TestMemoryLimit(t *testing.T) {
	_, err := LoadSavedModel(models+"sampler", []string{"serve"}, &SessionOptions{MemoryLimit: 100})
	expectError(t, err, ResourceExhausted, "TENON_MEMORY_LIMIT_MB")
}
