//go:build faults

package faults_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"maunium.net/go/mautrix"
	mautrixevent "maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/matrix-connector/operator/internal/world/homeserver"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/test/faults/checker"
)

// trickle is how often a person writes once a round's messages are out, so that no fault waits in vain.
const trickle = time.Second

// room is a room and the one person who writes in it.
type room struct {
	id     string
	person *homeserver.Person
	// shared is true if every agent answers here. Its person writes less, or the replies would fall ever further behind.
	shared bool
	said   atomic.Int64
	// quota is how many messages the person is to have written by the end of the round.
	quota atomic.Int64
}

func (r *room) is(other *room) bool { return r == other }

func (r *room) restraint() int {
	if r.shared {
		return agentCount + 1
	}
	return 1
}

// talk writes straight to the homeserver, so no fault but its restart is in the way.
func (r *room) talk(ctx context.Context) {
	for last := time.Now(); pause(ctx, 20*time.Millisecond); {
		if r.said.Load() < r.quota.Load() || time.Since(last) > trickle*time.Duration(r.restraint()) {
			last = time.Now()
			// A message whose answer was lost may be in the room, and the checker then counts it.
			if _, err := r.person.Client.SendText(context.WithoutCancel(ctx), id.RoomID(r.id), fmt.Sprint("Question ", r.said.Load())); err == nil {
				r.said.Add(1)
			}
		}
	}
}

// settle returns once the history shows all that the person has said so far.
func (r *room) settle(ctx context.Context) error {
	marker, err := r.person.Client.SendMessageEvent(ctx, id.RoomID(r.id), mautrixevent.NewEventType("org.example.marker"), struct{}{})
	if err != nil {
		return err
	}
	return wait.Poll(ctx, func() error {
		_, err := r.person.Client.GetEvent(ctx, id.RoomID(r.id), marker.EventID)
		return err
	})
}

// history reads pages that overlap, since Dendrite can skip events between two that do not.
// The checker counts an event once however often it is listed.
func (r *room) history(t *testing.T) (messages []checker.Message) {
	must(t, r.settle(t.Context()))
	read := func(from string, limit int) *mautrix.RespMessages {
		page, err := r.person.Client.Messages(t.Context(), id.RoomID(r.id), from, "", mautrix.DirectionBackward, nil, limit)
		must(t, err)
		return page
	}
	const pageSize, overlap = 100, 20
	for from := ""; ; from = read(from, pageSize-overlap).End {
		page := read(from, pageSize)
		for _, e := range page.Chunk {
			if e.Type.Type != mautrixevent.EventMessage.Type {
				continue
			}
			var content mautrixevent.MessageEventContent
			must(t, json.Unmarshal(e.Content.VeryRaw, &content))
			messages = append(messages, checker.Message{
				Room: r.id, ID: e.ID.String(), Sender: e.Sender.String(), Text: content.Body,
				ReplyTo: content.RelatesTo.GetReplyTo().String(), At: time.UnixMilli(e.Timestamp), Redacted: content.MsgType == "",
			})
		}
		if slices.ContainsFunc(page.Chunk, func(e *mautrixevent.Event) bool { return e.Type.Type == mautrixevent.StateCreate.Type }) {
			return messages
		}
		if page.End == "" {
			t.Fatalf("the history of %s ends before the room's creation", r.id)
		}
	}
}
