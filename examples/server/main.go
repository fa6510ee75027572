// Server serves a model over HTTP, and moves to each new version without dropping a request.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	address := flag.String("address", "127.0.0.1:8501", "where to listen")
	root := flag.String("models", "", "a directory with a SavedModel in each of 1/, 2/ and so on")
	poll := flag.Duration("poll", time.Second, "how often to look for a new version")
	timeout := flag.Duration("timeout", 10*time.Second, "the longest that a prediction may take")
	flag.Parse()
	if *root == "" || *poll <= 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := serve(*address, *root, *poll, *timeout); err != nil {
		log.Fatal(err)
	}
}

func serve(address, root string, poll, timeout time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	models := &versions{root: root}
	if err := models.refresh(); err != nil {
		return err
	}
	go models.watch(ctx, poll)

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	log.Printf("listening on %v", listener.Addr())
	server := &http.Server{Handler: newHandler(models, timeout), ReadTimeout: time.Minute}
	drained := make(chan error, 1)
	go func() {
		<-ctx.Done()
		drained <- server.Shutdown(context.Background())
	}()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-drained
}
