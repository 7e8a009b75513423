package store

import (
	"context"
	"math"
	"strconv"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/policy"
	"github.com/matrix-connector/operator/connector/roster"
)

// Ack acknowledges all events up to a sequence, or only that one, and returns the cursor.
func (s *Store) Ack(ctx context.Context, call Call, sequence int64, only bool) (int64, error) {
	return within(ctx, s.write, as(call, func(t *tx, a *account) (int64, error) {
		from := int64(0)
		if only {
			from = sequence
		}
		if err := t.checkAck(a, from, sequence); err != nil {
			return 0, err
		}
		if err := t.confirm(a, call); err != nil {
			return 0, err
		}
		if _, err := t.closeRange(a, from, sequence, "acked"); err != nil {
			return 0, err
		}
		return t.advanceCursor(a)
	}))
}

// checkAck authorizes the row that is named, whatever its state, and every pending row that is covered.
func (t *tx) checkAck(a *account, from, to int64) error {
	type covered struct {
		room   string
		access roster.Access
		lease  int64
		named  bool
	}
	rows, err := collect(t.conn, func(c *covered) []any { return []any{&c.room, &c.access, &c.lease, &c.named} },
		`SELECT o.room, coalesce(access, 'None'), iif(lease_micro > ?4, lease_micro, 0), named FROM (
			SELECT room, lease_micro, 1 AS named FROM outbox WHERE agent = ?1 AND sequence = ?3 UNION ALL
			SELECT room, lease_micro, 0 FROM outbox INDEXED BY outbox_pending
			WHERE agent = ?1 AND state = 'pending' AND sequence >= ?2 AND sequence < ?3
		) o LEFT JOIN grants ON grants.agent = ?1 AND grants.room = o.room`, a.key, from, to, t.time.UnixMicro())
	if err != nil {
		return err
	}
	var ownLease int64
	if len(rows) > 0 && rows[0].named {
		ownLease = rows[0].lease
	} else if err := t.checkIssued(a, to); err != nil {
		return err
	}
	for _, row := range rows {
		if err := checkReadable(row.room, row.access); err != nil {
			return err
		}
		// Among workers, an earlier event may be in another's hands, or in nobody's yet.
		if row.lease != ownLease {
			return policy.Refuse(policy.InvalidArgument, "That would also acknowledge events that were not leased together with this one. "+
				"Nothing was acknowledged. Repeat the call with only set to true.")
		}
	}
	return nil
}

func (t *tx) checkIssued(a *account, sequence int64) error {
	var newest int64
	if err := t.row(`SELECT newest FROM meters WHERE agent = ?`, a.key).scan(&newest); err != nil {
		return err
	}
	if sequence > newest {
		return policy.Refuse(policy.InvalidArgument, "sequence %d is past your newest event. Use the sequence of an event from matrix_next_event.", sequence)
	}
	return nil
}

func (t *tx) closeRange(a *account, from, to int64, state string) (int64, error) {
	// A reader may be waiting behind a lease that ends here.
	t.wakeReaders(a.ID)
	return t.change(`UPDATE outbox INDEXED BY outbox_pending SET state = ?, closed_at = ?
		WHERE agent = ? AND state = 'pending' AND sequence BETWEEN ? AND ?`, state, t.now, a.key, from, to)
}

// ackEvent acknowledges an event under whichever sequence it has now.
func (t *tx) ackEvent(a *account, eventID string, notice bool) error {
	t.wakeReaders(a.ID)
	return t.exec(`UPDATE outbox INDEXED BY outbox_by_event SET state = 'acked', closed_at = ?
		WHERE event = (SELECT key FROM events WHERE id = ?) AND agent = ? AND (kind = ?) = ? AND state IN ('pending', 'withheld')`,
		t.now, eventID, a.key, string(event.Undecryptable), notice)
}

// advanceCursor moves the cursor to the last sequence before the first pending one.
func (t *tx) advanceCursor(a *account) (cursor int64, err error) {
	err = t.row(`UPDATE meters SET cursor = max(cursor, coalesce((
			SELECT max(sequence) FROM outbox WHERE agent = ?1 AND sequence < coalesce(
				(SELECT min(sequence) FROM outbox INDEXED BY outbox_pending WHERE agent = ?1 AND state = 'pending'), ?2)
		), 0)) WHERE agent = ?1 RETURNING cursor`, a.key, int64(math.MaxInt64)).scan(&cursor)
	return cursor, err
}

// SkipEvents lets an admin drop one pending event, or all that are pending or held if sequence is 0. It returns how many it dropped.
func (s *Store) SkipEvents(ctx context.Context, agentID string, sequence int64) (skipped int64, err error) {
	err = withAccount(ctx, s.write, agentID, func(t *tx, a *account) error {
		to := sequence
		if sequence == 0 {
			to = math.MaxInt64
			if skipped, err = t.dropHeld(a); err != nil {
				return err
			}
		}
		pending, err := t.closeRange(a, sequence, to, "skipped")
		if skipped += pending; err != nil || skipped == 0 {
			return err
		}
		if _, err := t.advanceCursor(a); err != nil {
			return err
		}
		return t.audit(AuditRow{Agent: a.ID, Action: "skip", Outcome: OutcomeDone, Detail: "events: " + strconv.FormatInt(skipped, 10)})
	})
	return skipped, err
}
