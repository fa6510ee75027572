package tenon

/*
#include "bridge.h"

extern int64_t tenonFileSize(void* arg, char* path, TF_Status* status);
extern void tenonFileRead(void* arg, char* path, int64_t offset, void* to, size_t count, TF_Status* status);
extern void tenonFileRelease(void* arg);
*/
import "C"

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"runtime/cgo"
	"sync"
	"unsafe"
)

// LoadSavedModelFS is LoadSavedModel for a directory of fsys, such as an embed.FS or a zip.Reader;
// "." is its root. The model keeps fsys until it is closed, since a run may read an asset, and may
// use it from several threads at once.
func LoadSavedModelFS(fsys fs.FS, dir string, tags []string, options *SessionOptions) (*SavedModel, error) {
	if fsys == nil {
		return nil, errorf(InvalidArgument, "the file system is nil")
	}
	files := &fileSource{fsys: fsys, dir: dir}
	defer files.forgetStreams()
	var texts cStrings
	defer texts.free()
	model, err := loadModel(tags, options, func(options *C.TF_SessionOptions, graph *C.TF_Graph, status *C.TF_Status) *C.TF_Session {
		source := C.TN_FileSource{
			arg:     unsafe.Pointer(cArray([]cgo.Handle{cgo.NewHandle(files)})),
			size:    (*[0]byte)(C.tenonFileSize),
			read:    (*[0]byte)(C.tenonFileRead),
			release: (*[0]byte)(C.tenonFileRelease),
		}
		return C.TN_LoadSessionFromSource(options, nil, &source, texts.addAll(tags), C.int(len(tags)), graph, nil, status)
	})
	if err != nil {
		return nil, fmt.Errorf("directory %q of the file system: %w", dir, err)
	}
	return model, nil
}

type fileSource struct {
	fsys fs.FS
	dir  string

	// The contents of files that cannot seek, which would otherwise be read anew for every tensor.
	streamsMutex sync.Mutex
	streams      map[string][]byte
}

func (s *fileSource) size(name string) (int64, error) {
	info, err := fs.Stat(s.fsys, name)
	if err != nil {
		return 0, err
	}
	if info.IsDir() {
		return 0, fmt.Errorf("%s is a directory: %w", name, fs.ErrNotExist)
	}
	return info.Size(), nil
}

func (s *fileSource) read(name string, offset int64, to []byte) error {
	file, err := s.fsys.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	switch file := file.(type) {
	case io.ReaderAt:
		_, err = io.ReadFull(io.NewSectionReader(file, offset, int64(len(to))), to)
	case io.ReadSeeker:
		if _, err = file.Seek(offset, io.SeekStart); err == nil {
			_, err = io.ReadFull(file, to)
		}
	default:
		err = s.readStream(name, file, offset, to)
	}
	return err
}

func (s *fileSource) readStream(name string, file io.Reader, offset int64, to []byte) (err error) {
	s.streamsMutex.Lock()
	defer s.streamsMutex.Unlock()
	contents, ok := s.streams[name]
	if !ok {
		if contents, err = io.ReadAll(file); err != nil {
			return err
		}
		if s.streams == nil {
			s.streams = map[string][]byte{}
		}
		s.streams[name] = contents
	}
	if offset > int64(len(contents)) || copy(to, contents[offset:]) < len(to) {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func (s *fileSource) forgetStreams() {
	s.streamsMutex.Lock()
	defer s.streamsMutex.Unlock()
	s.streams = nil
}

// serveFile reports do's error through status, and also its panic, which must not unwind through C.
func serveFile(arg unsafe.Pointer, name *C.char, status *C.TF_Status, do func(*fileSource, string) error) {
	fail := func(code Code, text string) {
		var texts cStrings
		defer texts.free()
		C.TF_SetStatus(status, C.TF_Code(code), texts.add(text))
	}
	defer func() {
		if cause := recover(); cause != nil {
			fail(Internal, fmt.Sprint("the file system panicked: ", cause))
		}
	}()
	source := (*cgo.Handle)(arg).Value().(*fileSource)
	if err := do(source, path.Join(source.dir, C.GoString(name))); err != nil {
		fail(codeOfFileError(err), err.Error())
	}
}

func codeOfFileError(err error) Code {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return NotFound
	case errors.Is(err, fs.ErrPermission):
		return PermissionDenied
	case errors.Is(err, fs.ErrInvalid):
		return InvalidArgument
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return DataLoss
	}
	return Unknown
}

//export tenonFileSize
func tenonFileSize(arg unsafe.Pointer, name *C.char, status *C.TF_Status) C.int64_t {
	var size int64
	serveFile(arg, name, status, func(source *fileSource, name string) (err error) {
		size, err = source.size(name)
		return err
	})
	return C.int64_t(size)
}

//export tenonFileRead
func tenonFileRead(arg unsafe.Pointer, name *C.char, offset C.int64_t, to unsafe.Pointer, count C.size_t, status *C.TF_Status) {
	serveFile(arg, name, status, func(source *fileSource, name string) error {
		return source.read(name, int64(offset), unsafe.Slice((*byte)(to), count))
	})
}

//export tenonFileRelease
func tenonFileRelease(arg unsafe.Pointer) {
	(*cgo.Handle)(arg).Delete()
	C.free(arg)
}
