package tenon

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"strings"
	"testing"
)

// zipped gives files that can be read only from the start.
func zipped(source fs.FS) fs.FS {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			must(must(writer.Create(name)).Write(must(fs.ReadFile(source, name))))
		}
		return nil
	})
	writer.Close()
	return must(zip.NewReader(bytes.NewReader(archive.Bytes()), int64(archive.Len())))
}

func TestLoadFromFS(t *testing.T) {
	for dir, fsys := range map[string]fs.FS{"vocabulary": os.DirFS(models), ".": zipped(os.DirFS(models + "vocabulary"))} {
		model := must(LoadSavedModelFS(fsys, dir, []string{"serve"}, nil))
		expectEqual(t, must(model.Run("serving_default", map[string]*Tensor{"word": tensor("pear")}))["price"].Value(), float32(20))
		expectEqual(t, must(model.Run("words", nil))["words"].Value(), "apple\npear\n")
		saved := t.TempDir()
		expectEqual(t, model.Save(saved), nil)
		expectEqual(t, string(must(os.ReadFile(saved+"/assets/words.txt"))), "apple\npear\n")
		expectEqual(t, model.Close(), nil)
	}
}

type faultyFS func() error

func (f faultyFS) Open(name string) (fs.File, error) {
	if strings.Contains(name, ".data-") {
		return nil, f()
	}
	return os.DirFS(models).Open(name)
}

func TestFaultsOfAnFSAreErrors(t *testing.T) {
	load := func(fsys fs.FS, dir string) error {
		_, err := LoadSavedModelFS(fsys, dir, []string{"serve"}, nil)
		return err
	}
	expectError(t, load(os.DirFS(models), "absent"), NotFound, "absent")
	expectError(t, load(faultyFS(func() error { return fs.ErrPermission }), "sampler"), PermissionDenied)
	expectError(t, load(faultyFS(func() error { panic("broken") }), "sampler"), Internal, "broken")
	expectError(t, load(nil, "."), InvalidArgument, "nil")
}
