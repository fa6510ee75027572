package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	tf "tenon"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start serves version 1. Each call of publish adds the next, whose variable "total" is its number.
func start(t *testing.T, timeout time.Duration) (server *httptest.Server, models *versions, publish func()) {
	log.SetOutput(io.Discard)
	models = &versions{root: t.TempDir()}
	source := must(tf.LoadSavedModel("../../tests/models/sampler", []string{"serve"}, nil))
	publish = func() {
		total := must(source.Run("accumulate", map[string]*tf.Tensor{"amount": must(tf.Scalar[float32](1))}))["total"]
		if err := source.Save(filepath.Join(models.root, fmt.Sprint(total.Value()))); err != nil {
			t.Fatal(err)
		}
	}
	publish()
	if err := models.refresh(); err != nil {
		t.Fatal(err)
	}
	server = httptest.NewServer(newHandler(models, timeout))
	t.Cleanup(server.Close)
	return server, models, publish
}

func post(server *httptest.Server, body string) (int, string) {
	reply := must(server.Client().Post(server.URL+"/predict", "application/json", strings.NewReader(body)))
	defer reply.Body.Close()
	return reply.StatusCode, string(must(io.ReadAll(reply.Body)))
}

const readTotal = `{"signature": "accumulate", "inputs": {"amount": {"shape": [], "values": [0]}}}`

func TestNoRequestIsDroppedBySwaps(t *testing.T) {
	const lastVersion = 12
	server, models, publish := start(t, time.Minute)
	first := models.current.model
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	spawn := func(work func()) {
		running.Add(1)
		go func() {
			defer running.Done()
			work()
		}()
	}
	spawn(func() { models.watch(ctx, time.Millisecond) })

	var seen [lastVersion + 1]atomic.Int64
	for client := 0; client < 8; client++ {
		spawn(func() {
			for previous := 0; ctx.Err() == nil; {
				status, body := post(server, readTotal)
				var answer response
				json.Unmarshal([]byte(body), &answer)
				if status != http.StatusOK || answer.Outputs["total"] != float64(answer.Version) || answer.Version < previous {
					t.Errorf("after version %d came %d %s", previous, status, body)
					cancel()
					return
				}
				previous = answer.Version
				seen[previous].Add(1)
			}
		})
	}
	for number := 2; number <= lastVersion; number++ {
		publish()
		for seen[number].Load() < 20 && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}
	if _, err := first.Variables(); err == nil {
		t.Error("the first version is still loaded")
	}
}

func TestABrokenVersionLeavesTheOldOneServing(t *testing.T) {
	server, models, _ := start(t, time.Minute)
	os.Mkdir(filepath.Join(models.root, "2"), 0o755)
	os.WriteFile(filepath.Join(models.root, "2", "saved_model.pb"), []byte("half a file"), 0o644)
	if models.refresh() == nil {
		t.Error("the broken version loaded")
	}
	if _, body := post(server, readTotal); body != `{"version":1,"outputs":{"total":1}}` {
		t.Errorf("got %s", body)
	}
}

func TestFailuresGetTheirStatus(t *testing.T) {
	server, _, _ := start(t, 200*time.Millisecond)
	for body, want := range map[string]int{
		`{`:                          http.StatusBadRequest,
		`{"signature": "absent"}`:    http.StatusBadRequest,
		`{"inputs": {"absent": {}}}`: http.StatusBadRequest,
		`{"inputs": {"x": {"shape": [1, 3], "values": [1]}}}`:                                         http.StatusBadRequest,
		`{"inputs": {"x": {"shape": [1, 2], "values": [1, 1]}}}`:                                      http.StatusBadRequest,
		`{"signature": "count", "inputs": {"limit": {"shape": [], "values": [9000000000000000000]}}}`: http.StatusGatewayTimeout,
	} {
		if status, text := post(server, body); status != want {
			t.Errorf("%s gave %d %s, want %d", body, status, text, want)
		}
	}
}
