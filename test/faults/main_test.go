//go:build faults

// Package faults_test holds the real programs to the three promises while things break, and to
// their limits. See docs/faults.md and docs/limits.md.
package faults_test

import (
	"context"
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/matrix-connector/operator/internal/world/worldtest"
)

var (
	seed = flag.Uint64("seed", 1, "decides the order of the faults and the moments of the kills")
	long = flag.Bool("long", false, "run 200 kills and 10,000 messages")
)

func TestMain(m *testing.M) { worldtest.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pause paces a loop or a fault. It reports whether the context is still alive.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func connectorPID(site *worldtest.Site) (int, error) {
	content, err := os.ReadFile(site.Pod.PIDFile)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(content)))
}
