package worldtest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/wait"
)

// Pending returns all unacknowledged events, without waiting.
func (c *Client) Pending(t testing.TB) []event.Event {
	t.Helper()
	var events []event.Event
	for args := (agent.NextEventArgs{Limit: 100}); ; args.After = events[len(events)-1].Sequence {
		page := Call[agent.NextEventResult](t, c, roster.ToolNextEvent, args)
		if events = append(events, page.Events...); !page.More || len(page.Events) == 0 {
			return events
		}
	}
}

// WaitPending waits until the unacknowledged events satisfy enough, and returns them.
func (c *Client) WaitPending(t testing.TB, description string, enough func([]event.Event) bool) []event.Event {
	t.Helper()
	var events []event.Event
	wait.Until(t, description, func() error {
		if events = c.Pending(t); !enough(events) {
			return fmt.Errorf("pending are %.60q", Texts(events))
		}
		return nil
	})
	return events
}

// Next waits for an unacknowledged event and returns the oldest. It acknowledges nothing.
func (c *Client) Next(t testing.TB) event.Event {
	t.Helper()
	return c.WaitPending(t, "an event", func(events []event.Event) bool { return len(events) > 0 })[0]
}

// WaitForText waits until an event with exactly this text is pending, and returns it. It acknowledges nothing.
func (c *Client) WaitForText(t testing.TB, text string) event.Event {
	t.Helper()
	events := c.waitForText(t, text)
	return events[slices.Index(Texts(events), text)]
}

// TakeThrough waits until an event with exactly this text is pending, then acknowledges and returns all pending events.
func (c *Client) TakeThrough(t testing.TB, text string) []event.Event {
	t.Helper()
	events := c.waitForText(t, text)
	c.Ack(t, events[len(events)-1].Sequence)
	return events
}

func (c *Client) waitForText(t testing.TB, text string) []event.Event {
	t.Helper()
	return c.WaitPending(t, fmt.Sprintf("the event %.60q", text), func(events []event.Event) bool {
		return slices.Contains(Texts(events), text)
	})
}

// Ack acknowledges everything up to a sequence, and returns the cursor.
func (c *Client) Ack(t testing.TB, sequence int64) int64 {
	t.Helper()
	return Call[agent.AckEventResult](t, c, roster.ToolAckEvent, agent.AckEventArgs{Sequence: sequence}).Cursor
}

// Cursor returns the sequence up to which everything is acknowledged.
func (c *Client) Cursor(t testing.TB) int64 {
	t.Helper()
	return Call[agent.NextEventResult](t, c, roster.ToolNextEvent, agent.NextEventArgs{}).Cursor
}

// Send sends a message that has to be accepted.
func (c *Client) Send(t testing.TB, room, text string) agent.SendResult {
	t.Helper()
	return Call[agent.SendResult](t, c, roster.ToolSendMessage, agent.SendMessageArgs{Room: room, Text: text})
}

// ListRooms returns the agent's rooms.
func (c *Client) ListRooms(t testing.TB) []agent.Room {
	t.Helper()
	return Call[agent.ListRoomsResult](t, c, roster.ToolListRooms, agent.ListRoomsArgs{}).Rooms
}

// WaitJoined waits until the agent lists a room, given by id, as joined.
func (c *Client) WaitJoined(t testing.TB, room string) {
	t.Helper()
	wait.For(t, "the agent to join "+room, func() bool {
		return slices.ContainsFunc(c.ListRooms(t), func(r agent.Room) bool { return r.RoomID == room && r.Joined })
	})
}

// Texts returns the text of each event.
func Texts(events []event.Event) []string {
	var texts []string
	for _, e := range events {
		texts = append(texts, e.Text)
	}
	return texts
}

// WantTexts fails the test unless the events have exactly these texts, in this order.
func WantTexts(t testing.TB, events []event.Event, want ...string) {
	t.Helper()
	if got := Texts(events); !slices.Equal(got, want) {
		t.Errorf("the events are %.80q, want %.80q", got, want)
	}
}

// Wait starts a matrix_next_event that waits for as long as one may, and returns once the connector
// has taken it up. The returned function waits for its end.
func (a *Agent) Wait(t testing.TB) func() (agent.NextEventResult, error) {
	t.Helper()
	lastPoll := func() float64 { return a.Site.Metric(t, "last_poll_timestamp_seconds", `"`+a.ID+`"`) }
	before := lastPoll()
	wait.For(t, "the second of the last poll to pass", func() bool { return float64(time.Now().Unix()) > before })

	var result agent.NextEventResult
	var call errgroup.Group
	caller := a.Client
	call.Go(func() (err error) {
		result, err = Try[agent.NextEventResult](t.Context(), caller, roster.ToolNextEvent, agent.NextEventArgs{WaitSeconds: 50})
		return err
	})
	wait.For(t, "the call to reach the connector", func() bool { return lastPoll() > before })
	return func() (agent.NextEventResult, error) {
		err := call.Wait()
		return result, err
	}
}
