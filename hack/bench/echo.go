package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/matrix-connector/operator/internal/world"
	"github.com/matrix-connector/operator/internal/world/process"
	"github.com/matrix-connector/operator/internal/world/wait"
)

// echoServer is a baseline's process, which answers every call with one result.
type echoServer struct {
	*process.Process
	url string
}

func (e *echoServer) pid() pid { return pid(e.PID()) }

func startGoEcho(ctx context.Context, w *world.World, result []byte) (*echoServer, error) {
	program := filepath.Join(w.Checkout, "bin", "bench-echo")
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", program, "./hack/bench/echo")
	build.Dir = w.Checkout
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building the baseline: %w\n%s", err, output)
	}
	return startEcho(ctx, w, result, program)
}

func startTypeScriptEcho(ctx context.Context, w *world.World, result []byte) (*echoServer, error) {
	node, err := exec.LookPath("node")
	if err != nil {
		return nil, fmt.Errorf("the TypeScript baseline needs Node.js: %w", err)
	}
	return startEcho(ctx, w, result, node, filepath.Join(w.Checkout, "hack", "bench", "echo", "echo.cjs"))
}

func startEcho(ctx context.Context, w *world.World, result []byte, program string, args ...string) (*echoServer, error) {
	address, err := process.FreeAddress()
	if err != nil {
		return nil, err
	}
	started, err := process.Start(process.Spec{Program: program, Args: append(args, address, string(result)), Log: filepath.Join(w.Dir, "echo.log")})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, wait.Limit)
	defer cancel()
	if err := started.WaitReady(ctx, "http://"+address+"/readyz"); err != nil {
		started.Kill()
		return nil, err
	}
	return &echoServer{started, "http://" + address}, nil
}
