package store

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/policy"
	"github.com/matrix-connector/operator/connector/roster"
)

// maxBatchBytes ends a batch early, so that a hundred large events are not held at once.
const maxBatchBytes = 1 << 20

// Query selects pending events.
type Query struct {
	After int64
	Limit int
	// Lease hides the events, and later ones of their conversations, from other reads.
	Lease time.Duration
	// Stream sees leased events too, since it never comes back for what it has passed.
	Stream bool
}

// Batch is the answer to a Query.
type Batch struct {
	Events []event.Event
	Cursor int64
	More   bool
	// LeaseEnds is when an empty batch may fill by itself.
	LeaseEnds time.Time
}

type pendingRow struct {
	sequence   int64
	cursor     int64
	room       string
	access     roster.Access
	direct     bool
	mentionsMe bool
	fetched    bool
	body       []byte
}

func (p *pendingRow) fields() []any {
	return []any{&p.sequence, &p.cursor, &p.room, &p.access, &p.direct, &p.mentionsMe, &p.fetched, &p.body}
}

// selectPending leaves out what is leased at ?4, or comes later in the conversation of something
// that is. A thread's conversation begins with its root. Each row brings the cursor, to spare a
// statement. SQLite seeks by the first bound on the lease, and needs the second to take the index.
// Two parameters add 0, because it would compile the statement anew for each use of a bare one.
const selectPending = `SELECT o.sequence, (SELECT cursor FROM meters WHERE agent = ?1), o.room,
		coalesce(access, 'None'), coalesce(direct, 0), o.mentions_me, o.fetched_at > 0, coalesce(o.body, events.body)
	FROM outbox o INDEXED BY outbox_pending
	LEFT JOIN grants ON grants.agent = o.agent AND grants.room = o.room
	LEFT JOIN events ON events.key = o.event
	WHERE o.agent = ?1 AND o.state = 'pending' AND o.sequence > ?2 AND NOT EXISTS (
		SELECT 1 FROM outbox l INDEXED BY outbox_leased LEFT JOIN events root ON root.key = l.event
		WHERE l.agent = o.agent AND l.state = 'pending' AND l.lease_micro > ?4 + 0 AND l.lease_micro > 0
			AND l.sequence <= o.sequence AND l.room = o.room AND (l.thread = o.thread OR root.id = o.thread))
	ORDER BY o.sequence LIMIT ?3 + 0`

// Pending returns events that are not acknowledged. It consumes nothing, but notes that they
// were handed out, on which a redaction and trace depend.
func (s *Store) Pending(ctx context.Context, call Call, query Query) (Batch, error) {
	began := s.fetches.beginRead()
	read := func(t *tx, a *account) (batch Batch, err error) {
		if err := t.confirm(a, call); err != nil {
			return batch, err
		}
		leasedAt := t.time.UnixMicro()
		if query.Stream {
			leasedAt = math.MaxInt64
		}
		rows, err := collect(t.conn, (*pendingRow).fields, selectPending, a.key, query.After, query.Limit+1, leasedAt)
		if err != nil {
			return batch, err
		}
		if len(rows) == 0 {
			return t.emptyBatch(a, leasedAt)
		}
		count := fitting(rows, query.Limit)
		batch.Cursor, batch.More = rows[0].cursor, count < len(rows)
		if err := t.handOut(a, rows[:count], query.Lease, began); err != nil {
			return batch, err
		}
		batch.Events, err = decodePending(rows[:count])
		return batch, err
	}
	return authorized(ctx, s, call, read)
}

func (t *tx) emptyBatch(a *account, leasedAt int64) (Batch, error) {
	batch := Batch{Events: []event.Event{}}
	var leaseEnds int64
	err := t.row(`SELECT cursor, coalesce((SELECT min(lease_micro) FROM outbox INDEXED BY outbox_leased
			WHERE agent = ?1 AND state = 'pending' AND lease_micro > ?2 + 0 AND lease_micro > 0), 0)
		FROM meters WHERE agent = ?1`, a.key, leasedAt).scan(&batch.Cursor, &leaseEnds)
	if leaseEnds > 0 {
		batch.LeaseEnds = time.UnixMicro(leaseEnds)
	}
	return batch, err
}

func fitting(rows []pendingRow, limit int) (count int) {
	for size := 0; count < min(limit, len(rows)) && size < maxBatchBytes; count++ {
		size += len(rows[count].body)
	}
	return count
}

// checkReadable is the room ACL for an outbox row.
func checkReadable(room string, access roster.Access) error {
	if room == "" {
		return nil
	}
	return policy.CheckRoom(access, policy.Read, room)
}

func (t *tx) handOut(a *account, rows []pendingRow, lease time.Duration, began uint64) error {
	var leaseEnds int64
	if lease > 0 {
		leaseEnds = t.time.Add(lease).UnixMicro()
	}
	for i := range rows {
		if err := checkReadable(rows[i].room, rows[i].access); err != nil {
			return err
		}
		if lease == 0 && (rows[i].fetched || t.store.fetches.note(outboxKey{a.key, rows[i].sequence}, t.now, began)) {
			continue
		}
		if err := t.needWriter(); err != nil {
			return err
		}
		if err := t.exec(`UPDATE outbox SET fetched_at = iif(fetched_at = 0, ?, fetched_at), lease_micro = max(lease_micro, ?)
			WHERE agent = ? AND sequence = ?`, t.now, leaseEnds, a.key, rows[i].sequence); err != nil {
			return err
		}
	}
	return nil
}

func decodePending(rows []pendingRow) ([]event.Event, error) {
	events := make([]event.Event, len(rows))
	for i := range rows {
		if err := json.Unmarshal(rows[i].body, &events[i]); err != nil {
			return nil, err
		}
		events[i].Sequence, events[i].MentionsMe, events[i].IsDirect = rows[i].sequence, rows[i].mentionsMe, rows[i].direct
	}
	return events, nil
}

// Sequenced returns the header of the event that a sequence stands for, acknowledged or not.
func (s *Store) Sequenced(ctx context.Context, call Call, sequence int64) (Header, error) {
	return authorized(ctx, s, call, func(t *tx, a *account) (h Header, err error) {
		var access roster.Access
		found, err := t.row(`SELECT o.room, coalesce(access, 'None'), o.kind, o.thread,
				coalesce(events.id, ''), coalesce(sender, ''), coalesce(target, '')
			FROM outbox o LEFT JOIN grants ON grants.agent = o.agent AND grants.room = o.room
			LEFT JOIN events ON events.key = o.event WHERE o.agent = ? AND o.sequence = ?`, a.key, sequence).
			find(&h.RoomID, &access, &h.Kind, &h.ThreadID, &h.EventID, &h.Sender, &h.Target)
		if err != nil {
			return h, err
		}
		if !found {
			return h, policy.Refuse(policy.NotFound, "You have no event with sequence %d. Use the sequence of an event from matrix_next_event.", sequence)
		}
		return h, checkReadable(h.RoomID, access)
	})
}
