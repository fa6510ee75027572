package main

import (
	"bytes"
	"os"
	"testing"
)

func TestTheWrappersAreFresh(t *testing.T) {
	written, err := os.ReadFile("../../op/wrappers.go")
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(written, generate(readTable())) {
		t.Error(`op/wrappers.go does not match the op table: run "go generate ./op" in bindings/go`)
	}
}
