package store

import (
	"path/filepath"
	"testing"
)

func TestRestoreDoesNotEndAPause(t *testing.T) {
	h := newHarness(t)
	dir := t.TempDir()
	h.must(h.Snapshot(ctx, filepath.Join(dir, FileName)))
	h.must(h.SetPaused(ctx, helper, true))
	h.must(h.PrepareRestored(ctx, filepath.Join(dir, FileName)))

	restored := openHarness(t, dir)
	defer func() { h.must(restored.Close()) }()
	if paused := restored.count(`SELECT count(*) FROM agents WHERE paused AND id = '` + helper + `'`); paused != 1 {
		t.Error("the agent is no longer paused")
	}
}
