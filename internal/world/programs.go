package world

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/gofrs/flock"
)

// buildPrograms builds the programs under test, with the race detector if this program has it.
// All test binaries of a run build into one folder, in turn, so that only the first has to link.
func (w *World) buildPrograms(ctx context.Context) error {
	folder, flags := filepath.Join(w.Checkout, "bin", "world"), []string{"-tags=goolm", "-buildvcs=false"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		folder, flags = folder+"-race", append(flags, "-race")
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(folder, ".lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return fmt.Errorf("wait for another build: %w", err)
	}
	defer lock.Close()

	build := exec.CommandContext(ctx, "go", slices.Concat([]string{"build", "-o", folder}, flags, []string{"./cmd/..."})...)
	build.Dir = w.Checkout
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, output)
	}
	for _, program := range []string{"matrix-connector", "matrix-operator"} {
		if err := os.Symlink(filepath.Join(folder, program), filepath.Join(w.Bin, program)); err != nil {
			return err
		}
	}
	return nil
}

// raceOptions spares a program with the race detector its sleep of a second at exit.
const raceOptions = "GORACE=atexit_sleep_ms=0"
