// Package wait lets tests wait on a condition instead of a sleep.
package wait

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"
)

// Limit is how long a condition may take. It is generous, since only a failing test waits for so long.
const Limit = 2 * time.Minute

// Poll calls check until it returns nil. When time runs out, it returns the last error.
func Poll(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Limit)
	defer cancel()
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 500*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(pause):
		}
	}
}

// Until calls check until it returns nil, and fails the test with the last error if it never does.
func Until(t testing.TB, description string, check func() error) {
	t.Helper()
	if err := Poll(t.Context(), check); err != nil {
		t.Fatalf("waiting for %s: %v", description, err)
	}
}

// For calls holds until it returns true, and fails the test if it never does.
func For(t testing.TB, description string, holds func() bool) {
	t.Helper()
	Until(t, description, func() error {
		if !holds() {
			return errors.New("it did not happen")
		}
		return nil
	})
}
