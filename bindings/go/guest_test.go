package tenon

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func workerThreads() int {
	count := 0
	for _, path := range must(filepath.Glob("/proc/self/task/*/comm")) {
		if name, _ := os.ReadFile(path); strings.HasPrefix(string(name), "tenon-worker") {
			count++
		}
	}
	return count
}

// Other tests start the pool, so this one runs again in a process of its own.
func TestOneThreadStartsNoWorker(t *testing.T) {
	if os.Getenv("TENON_TEST_ALONE") == "" {
		again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "TENON_TEST_ALONE=1")
		if output, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	model := must(LoadSavedModel(models+"sampler", []string{"serve"}, &SessionOptions{Threads: 1}))
	defer model.Close()
	directory := t.TempDir()
	for i := 0; i < 3; i++ {
		must(model.Run("serving_default", map[string]*Tensor{"x": must(Zeros(Float, 1<<20, 3))}))
		expectEqual(t, model.Save(directory), nil)
		expectEqual(t, model.Restore(directory), nil)
	}
	expectEqual(t, workerThreads(), 0)
}

func TestMishapsNameTheirCause(t *testing.T) {
	parent := filepath.Join(t.TempDir(), "modèles [1]")
	version := filepath.Join(parent, "7")
	graph := filepath.Join(version, "saved_model.pb")
	expectEqual(t, load(t, "sampler").Save(version+"/"), nil)
	loadError := func(path string) error {
		model, err := LoadSavedModel(path, []string{"serve"}, nil)
		if err == nil {
			model.Close()
		}
		return err
	}
	expectEqual(t, loadError(graph), nil)
	expectError(t, loadError(parent), NotFound, "use '"+version+"'")

	expectEqual(t, os.WriteFile(graph, []byte("version https://git-lfs.github.com/spec/v1\n"), 0o600), nil)
	expectError(t, loadError(version), DataLoss, graph, "git lfs pull")
	_, err := LoadSavedModelFS(os.DirFS(parent), "7", []string{"serve"}, nil)
	expectError(t, err, DataLoss, "saved_model.pb", "git lfs pull")
}
