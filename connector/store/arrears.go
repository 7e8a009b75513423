package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/policy"
)

// Lateness is how long after its timestamp an event may first show in a room's history and be
// found by a scan. What comes later still is left to a review.
const Lateness = 10 * time.Second

// Stretches are times in a room, by the homeserver's clock.
type Stretches []stretch

type stretch struct{ since, until int64 }

// Cover reports whether an event is from one of the stretches.
func (all Stretches) Cover(in *event.Incoming) bool {
	at := in.Timestamp.UnixMilli()
	return slices.ContainsFunc(all, func(s stretch) bool { return s.since < at && at < s.until })
}

func (all Stretches) earliest() int64 {
	return slices.MinFunc(all, func(a, b stretch) int { return cmp.Compare(a.since, b.since) }).since
}

// noteArrears is called as an agent stops reading a room. Its arrears are the stretch that no
// scan has covered. Like withheld events, they are made good if the right comes back.
func (t *tx) noteArrears(a *account, g *Grant) error {
	if g.Membership != event.Joined {
		return nil
	}
	unscanned := max(g.Since, g.EventAt-Lateness.Milliseconds())
	if g.EventID == "" {
		unscanned = g.began()
	}
	if err := t.exec(`INSERT INTO former_parts VALUES (?, ?, ?, ?)`, a.key, g.Room, g.began(), t.now); err != nil {
		return err
	}
	return t.exec(`INSERT INTO arrears VALUES (?, ?, ?, ?)`, a.key, g.Room, unscanned, t.now)
}

func (t *tx) stretches(table string, a *account, room string) (Stretches, error) {
	return collect(t.conn, func(s *stretch) []any { return []any{&s.since, &s.until} },
		`SELECT since, until FROM `+table+` WHERE agent = ? AND room = ?`, a.key, room)
}

// IngestMissed takes events from outside the agent's present part of a room, and leaves the
// position. It learns of the agent's own sends, and routes what is in arrears if the agent reads.
func (s *Store) IngestMissed(ctx context.Context, seat Seat, events []event.Incoming) error {
	return s.withListener(ctx, seat, func(r *router, l *listener) error {
		arrears, err := r.stretches(`arrears`, &l.account, l.Room)
		if err != nil {
			return err
		}
		return r.makeGood(l, events, arrears)
	})
}

// makeGood records events, and routes those that are owed if the agent reads.
func (r *router) makeGood(l *listener, events []event.Incoming, owed Stretches) error {
	for i := range events {
		arrived, err := r.record(&events[i])
		if err != nil {
			return err
		}
		if !l.Seated() || !l.Access.Reads() || !owed.Cover(arrived.Incoming) {
			continue
		}
		// While the agent could only write, a scan may have seen the event and kept it out.
		if err := r.exec(`DELETE FROM verdicts WHERE event = ? AND agent = ? AND rule = ?`, arrived.key, l.key, policy.NoReadAccess); err != nil {
			return err
		}
		if err := r.route(l, arrived); err != nil {
			return err
		}
	}
	return nil
}
