package intake_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/matrix-connector/operator/connector/matrix"
	"github.com/matrix-connector/operator/connector/metrics"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/connector/sender"
	"github.com/matrix-connector/operator/connector/store"
)

// queue commits a send, and returns its id and what it looks like in the room.
func (r *silentRoom) queue() (id, content string) {
	part, err := json.Marshal(matrix.Compose(matrix.Text{Markdown: "answer"})[0])
	r.must(err)
	receipt, err := r.Store.Submit(r.t.Context(), store.Submission{
		Call: store.Call{Agent: seat.Agent, Tool: roster.ToolSendMessage}, Room: seat.Room, Parts: [][]byte{part},
	})
	r.must(err)
	return receipt.ID, fmt.Sprintf(`{"msgtype": "m.text", "body": "answer", "dev.matrixconnector.mark": {"id": %q}}`, receipt.ID)
}

// sendUntilOneEnds starts a sender as a restart would.
func (r *silentRoom) sendUntilOneEnds() {
	ctx, stop := context.WithTimeout(r.t.Context(), time.Minute)
	ended := r.Store.WatchSends(seat.Agent)
	var running sync.WaitGroup
	running.Go(func() {
		_ = sender.New(r.Store, r.client, r.scanner, metrics.New(r.Store), slog.New(slog.DiscardHandler)).Run(ctx)
	})
	select {
	case <-ended:
	case <-ctx.Done():
	}
	stop()
	running.Wait()
}

// wantSentOnce wants the send to end as sent, and to be in the room once.
func (r *silentRoom) wantSentOnce(id string) {
	r.t.Helper()
	r.sendUntilOneEnds()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	copies := strings.Count(strings.Join(r.history, ""), id)
	if outcome, err := r.Store.Outcome(r.t.Context(), id); err != nil || outcome.EventID == "" || copies != 1 {
		r.t.Errorf("the outcome is %+v, %v, and the room has the send %d times", outcome, err, copies)
	}
}

func TestSendOfUnknownOutcomeIsFoundAfterItsRoomWasTakenAway(t *testing.T) {
	for name, changes := range map[string][]roster.Access{
		"and stays away":    {roster.AccessNone},
		"and is given back": {roster.AccessNone, roster.AccessReadWrite},
	} {
		t.Run(name, func(t *testing.T) {
			r := newSilentRoom(t)
			id, content := r.queue()
			r.add(helperUser, content, 0, 0)
			r.chatter()
			for _, access := range changes {
				r.grant(access)
			}
			r.wantSentOnce(id)
		})
	}
}

func TestSendThatTheHomeserverIsStillBusyWithIsNotRepeated(t *testing.T) {
	r := newSilentRoom(t)
	id, content := r.queue()
	r.busyWith.Store(&content)
	r.wantSentOnce(id)
}

func TestSendThatNeverArrivedIsRepeated(t *testing.T) {
	r := newSilentRoom(t)
	id, _ := r.queue()
	r.wantSentOnce(id)
}

func TestCopyThatLandsBehindItsRepeatIsTakenBack(t *testing.T) {
	r := newSilentRoom(t)
	id, content := r.queue()
	r.wantSentOnce(id)
	r.scan()
	late := r.add(helperUser, content, 2, 0)
	r.scan()
	r.sendUntilOneEnds()
	if redacted := r.redacted.Load(); redacted == nil || *redacted != late {
		t.Errorf("the copy %s was not redacted", late)
	}
	r.scan()
	if seats, err := r.Store.QueuedSeats(t.Context()); len(seats) != 0 || err != nil {
		t.Errorf("sends are still queued for %v, %v", seats, err)
	}
}
