package store

import (
	"context"
	"slices"
	"time"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/policy"
)

// Lateness is how long after its timestamp an event may first show in a room's history.
const Lateness = 10 * time.Second

// Arrears are the stretches that an agent could read, but that no scan had covered when it lost
// the right. Like withheld events, they are made good if the right comes back.
type Arrears []stretch

type stretch struct{ since, until int64 }

// Cover reports whether an event is from one of the stretches.
func (a Arrears) Cover(in *event.Incoming) bool {
	at := in.Timestamp.UnixMilli()
	return slices.ContainsFunc(a, func(s stretch) bool { return s.since < at && at < s.until })
}

// noteArrears is called as an agent stops reading a room.
func (t *tx) noteArrears(a *account, g *Grant) error {
	if g.Membership != event.Joined {
		return nil
	}
	since := max(g.Since, g.EventAt-Lateness.Milliseconds())
	if g.EventID == "" {
		since = max(g.ChangedAt, g.MembershipAt)
	}
	return t.exec(`INSERT INTO arrears VALUES (?, ?, ?, ?)`, a.key, g.Room, since, t.now)
}

func (t *tx) arrears(a *account, room string) (Arrears, error) {
	return collect(t.conn, func(s *stretch) []any { return []any{&s.since, &s.until} },
		`SELECT since, until FROM arrears WHERE agent = ? AND room = ?`, a.key, room)
}

// IngestMissed takes events from outside the agent's present part of a room, and leaves the
// position. It learns of the agent's own sends, and routes what is in arrears if the agent reads.
func (s *Store) IngestMissed(ctx context.Context, seat Seat, events []event.Incoming) error {
	return s.withListener(ctx, seat, func(r *router, l *listener) error {
		arrears, err := r.arrears(&l.account, l.Room)
		if err != nil {
			return err
		}
		for i := range events {
			arrived, err := r.record(&events[i])
			if err != nil {
				return err
			}
			if !l.Seated() || !l.Access.Reads() || !arrears.Cover(arrived.Incoming) {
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
	})
}
