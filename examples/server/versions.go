package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	tf "tenon"
)

// version is a loaded model, and the requests that are using it.
type version struct {
	number int
	model  *tf.SavedModel
	users  sync.WaitGroup
}

// versions holds the version that new requests get.
type versions struct {
	root string

	mutex   sync.RWMutex
	current *version
}

// acquire returns the current version, which stays open until the caller calls users.Done.
func (v *versions) acquire() *version {
	v.mutex.RLock()
	defer v.mutex.RUnlock()
	v.current.users.Add(1)
	return v.current
}

// refresh moves to the highest version in the directory. Requests go to the old one while the new one
// loads, and for good if that fails. One goroutine at a time may call it.
func (v *versions) refresh() error {
	number, name, err := highestVersion(v.root)
	if err != nil || (v.current != nil && v.current.number == number) {
		return err
	}
	model, err := tf.LoadSavedModel(filepath.Join(v.root, name), []string{"serve"}, nil)
	if err != nil {
		return err
	}

	v.mutex.Lock()
	old := v.current
	v.current = &version{number: number, model: model}
	v.mutex.Unlock()
	log.Printf("serving version %d", number)
	if old == nil {
		return nil
	}
	old.users.Wait()
	return old.model.Close()
}

// watch keeps trying a version that fails, since it may have been only partly copied.
func (v *versions) watch(ctx context.Context, every time.Duration) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	reported := ""
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := v.refresh(); err != nil && err.Error() != reported {
			reported = err.Error()
			log.Print(reported)
		}
	}
}

func highestVersion(root string) (highest int, name string, err error) {
	entries, err := os.ReadDir(root)
	if err != nil {
		return 0, "", err
	}
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil && (name == "" || number > highest) {
			highest, name = number, entry.Name()
		}
	}
	if name == "" {
		return 0, "", fmt.Errorf("%s has no numbered version", root)
	}
	return highest, name, nil
}
