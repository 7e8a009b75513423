package store

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/matrix-connector/operator/connector/event"
)

// rowOverhead is about what an event's rows and index entries add to its body.
const rowOverhead = 400

// entry is a row to add to an outbox.
type entry struct {
	// event is 0 for an entry that stands for no Matrix event.
	event      int64
	kind       event.Kind
	room       string
	thread     string
	mentionsMe bool
	size       int64
	// body is set if the connector made the event.
	body string
}

// capacity is how much an outbox may hold.
type capacity struct{ events, bytes int64 }

var unlimited = capacity{math.MaxInt64, math.MaxInt64}

// made returns the entry of an event of the connector's own, readable with a grant of room.
func made(e event.Event, room string) (entry, error) {
	body, err := json.Marshal(e)
	return entry{kind: e.Kind, room: room, thread: e.ThreadID, size: int64(len(body)), body: string(body)}, err
}

// newestSequence is what reserve last gave to the agent ?1. RETURNING would cost a temporary table for each row.
const newestSequence = `(SELECT newest FROM meters WHERE agent = ?1)`

// reserve draws the sequence for a new row, unless the outbox is full. A sequence is never
// below the clock, so that a lost or restored volume does not give out one that an agent has seen.
func (t *tx) reserve(a *account, size int64, room capacity) (bool, error) {
	reserved, err := t.change(`UPDATE meters SET newest = max(newest + 1, ?), pending = pending + 1, pending_bytes = pending_bytes + ?
		WHERE agent = ? AND pending < ? AND pending_bytes < ?`, t.now, size, a.key, room.events, room.bytes)
	if reserved == 0 {
		return false, err
	}
	t.wakeReaders(a.ID)
	return true, nil
}

func (t *tx) enqueue(a *account, e entry, room capacity) (taken bool, err error) {
	size := e.size + rowOverhead
	if taken, err := t.reserve(a, size, room); !taken {
		return false, err
	}
	return true, t.exec(`INSERT INTO outbox (agent, sequence, event, kind, room, thread, mentions_me, size, queued_at, body)
		VALUES (?1, `+newestSequence+`, nullif(?, 0), ?, ?, ?, ?, ?, ?, nullif(?, ''))`,
		a.key, e.event, string(e.kind), e.room, e.thread, e.mentionsMe, size, t.now, e.body)
}

// noteGap counts a missed event in the room's one pending gap. A gap that the agent has read
// is replaced by a new one, or acknowledging it would swallow the new count.
func (t *tx) noteGap(a *account, room string, at time.Time) error {
	gap := event.Event{Kind: event.Gap, RoomID: room, Timestamp: t.time.UTC(), Missed: &event.Missed{From: at, To: at}}
	var sequence int64
	var fetched bool
	var body sql.Null[[]byte]
	if err := t.settleFetches(); err != nil {
		return err
	}
	found, err := t.row(`SELECT sequence, fetched_at > 0 OR queued_at < ?, body FROM outbox INDEXED BY outbox_made
		WHERE agent = ? AND room = ? AND kind = 'gap' AND body IS NOT NULL AND state = 'pending'`, t.store.fetches.lostBefore, a.key, room).
		find(&sequence, &fetched, &body)
	if err == nil && found {
		err = json.Unmarshal(body.V, &gap)
	}
	if err != nil {
		return err
	}
	gap.Missed.Count++
	gap.Missed.To = at
	gap.Text = fmt.Sprintf("Your outbox was full, and did not take %d of this room's events. "+
		"Acknowledge what you have handled to make room. matrix_read_history shows what you missed.", gap.Missed.Count)
	e, err := made(gap, room)
	if err != nil {
		return err
	}
	if found && !fetched {
		return t.exec(`UPDATE outbox SET body = ? WHERE agent = ? AND sequence = ?`, e.body, a.key, sequence)
	}
	if found {
		err = t.exec(`UPDATE outbox SET state = 'superseded', closed_at = ? WHERE agent = ? AND sequence = ?`, t.now, a.key, sequence)
	} else {
		err = t.audit(AuditRow{Agent: a.ID, Action: "deliver", Room: room, Outcome: "outbox_full"})
	}
	if err != nil {
		return err
	}
	_, err = t.enqueue(a, e, unlimited)
	return err
}
