package store

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/roster"
)

func (h *harness) hasRedactionOf(target event.Incoming) bool {
	h.t.Helper()
	events := h.fetch(helper, Query{Limit: 100}).Events
	for _, e := range events {
		_, err := h.ack(e.Sequence, true)
		h.must(err)
	}
	return len(events) == 1 && events[0].Kind == event.Redaction && events[0].Target == target.EventID
}

func TestRedactionFollowsEveryReadThatItRaces(t *testing.T) {
	h := newHarness(t)
	for range 200 {
		message := h.say(dev, "a secret")
		var batch Batch
		var err error
		var reading sync.WaitGroup
		reading.Go(func() { batch, err = h.Pending(ctx, call(helper, roster.ToolNextEvent), Query{Limit: 1}) })
		h.push(h.about(event.Redaction, message, ""))
		reading.Wait()
		h.must(err)
		read := len(batch.Events) == 1 && batch.Events[0].Kind == event.Message
		if told := h.hasRedactionOf(message); read && !told {
			t.Fatal("the agent has read the text, and is not told of its redaction")
		}
	}
}

func TestReadThatARulingOverlapsLeavesNoNote(t *testing.T) {
	h := newHarness(t)
	before, during := h.fetches.beginRead(), uint64(0)
	h.must(h.write(ctx, func(t *tx) error {
		err := t.settleFetches()
		during = h.fetches.beginRead()
		return err
	}))
	for began, want := range map[uint64]bool{before: false, during: false, h.fetches.beginRead(): true} {
		if got := h.fetches.note(outboxKey{}, 1, began); got != want {
			t.Errorf("a read that began at %d is noted: %v", began, got)
		}
	}
}

func TestRedactionFollowsAReadWhoseNoteACrashLost(t *testing.T) {
	h := newHarness(t)
	message := h.say(dev, "a secret")
	h.want(helper, "a secret")
	h.must(h.Close())
	h.must(os.WriteFile(filepath.Join(h.dir, FileName+"-wal"), nil, 0o600))
	h.pass(time.Second)
	h.open()
	_, err := h.db.ExecContext(ctx, `UPDATE outbox SET fetched_at = 0`)
	h.must(err)
	h.push(h.about(event.Redaction, message, ""))
	if !h.hasRedactionOf(message) {
		t.Error("the agent is not told of the redaction")
	}
}
