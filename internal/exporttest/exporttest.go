// Package exporttest runs exported models in ONNX Runtime and SQLite, for tests.
package exporttest

import (
	_ "embed" // for the server
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"testing"
)

//go:embed server.py
var serverSource string

// Columns holds cells by the name of their column or tensor. An empty cell is missing.
type Columns map[string][]string

// A Request runs the ONNX file Model, or else Query on a Table of the Columns.
type Request struct {
	Model, Query, Table string
	Typed               bool // the table holds numbers and NULL, and not only text
	Columns             Columns
}

// A Server is a Python process.
type Server struct {
	requests  *json.Encoder
	responses *json.Decoder
}

// StartServer skips the test unless DESCENT_TEST_PYTHON names a Python that has onnx and onnxruntime.
func StartServer(t *testing.T) *Server {
	t.Helper()
	python := os.Getenv("DESCENT_TEST_PYTHON")
	if python == "" {
		t.Skip("it needs DESCENT_TEST_PYTHON, which .ci/export sets")
	}
	command := exec.Command(python, "-X", "utf8", "-c", serverSource)
	command.Stderr = os.Stderr
	stdin, stdinErr := command.StdinPipe()
	stdout, stdoutErr := command.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr, command.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(stdin.Close(), command.Wait()); err != nil {
			t.Error(err)
		}
	})
	return &Server{json.NewEncoder(stdin), json.NewDecoder(stdout)}
}

// Run returns the outputs of a request, with tensors flattened, or the runtime's error.
func (s *Server) Run(request Request) (Columns, error) {
	var response struct {
		Columns Columns
		Error   string
	}
	if err := s.requests.Encode(request); err != nil {
		return nil, err
	}
	if err := s.responses.Decode(&response); err != nil {
		return nil, err
	}
	if response.Error != "" {
		return nil, errors.New(response.Error)
	}
	return response.Columns, nil
}
