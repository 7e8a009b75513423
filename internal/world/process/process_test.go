package process_test

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/matrix-connector/operator/internal/world/process"
	"github.com/matrix-connector/operator/internal/world/wait"
)

func TestChildDiesWithItsParent(t *testing.T) {
	dir := t.TempDir()
	child, err := process.Wrap("/bin/sh", dir)
	if err != nil {
		t.Fatal(err)
	}
	// The child holds the pipe's only writer once its parent is gone, so the pipe ends when the child does.
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	parent := exec.Command("/bin/sh", "-c", `"$0" -c 'echo started; exec sleep 600' & wait`, child)
	parent.Stdout = writer
	if err := errors.Join(parent.Start(), writer.Close(), reader.SetReadDeadline(time.Now().Add(wait.Limit))); err != nil {
		t.Fatal(err)
	}
	output := bufio.NewReader(reader)
	if _, err := output.ReadString('\n'); err != nil {
		t.Fatal(err)
	}

	if err := parent.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = parent.Wait() // It was killed.
	if _, err := io.ReadAll(output); err != nil {
		t.Errorf("the child outlived its parent: %v", err)
	}
}

func TestEarlyExitIsReportedWithItsOutput(t *testing.T) {
	address, err := process.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	child, err := process.Start(process.Spec{Program: "sh", Args: []string{"-c", "echo bad flag >&2; exit 3"}, Log: filepath.Join(t.TempDir(), "log")})
	if err != nil {
		t.Fatal(err)
	}
	err = child.WaitReady(t.Context(), "http://"+address)
	if err == nil || !strings.Contains(err.Error(), "exit status 3") || !strings.Contains(err.Error(), "bad flag") {
		t.Errorf("got %v, want the exit status and the output", err)
	}
}

func TestQuoteKeepsTextOneWord(t *testing.T) {
	for _, text := range []string{"", "two words", "it's", "!room:example.org", "$HOME `id` \\ \" \n"} {
		got, err := exec.Command("/bin/sh", "-c", "printf '[%s]' "+process.Quote(text)).Output()
		if err != nil || string(got) != "["+text+"]" {
			t.Errorf("%q came back as %q (%v)", text, got, err)
		}
	}
}
