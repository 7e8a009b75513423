package store

import (
	"context"
	"time"

	"github.com/matrix-connector/operator/connector/event"
)

// MaxLateness is how long after its timestamp an event may turn up in a room's history and still
// be found. Dendrite takes up an event that a shutdown interrupted only after five minutes.
const MaxLateness = 10 * time.Minute

// Review is a second reading of what scans have passed, for events that were sorted in since.
type Review struct {
	Seat
	UserID string
	// Floor is the time at which the reading may stop.
	Floor int64

	began, epoch int64
	owed         Stretches
}

// BeginReview returns nil if nothing is left in which a late event could hide.
func (s *Store) BeginReview(ctx context.Context, seat Seat) (review *Review, err error) {
	err = withAccount(ctx, s.read, seat.Agent, func(t *tx, a *account) error {
		g, err := t.grant(a, seat.Room)
		if err != nil || !g.Seated() || !g.Access.Reads() || g.EventID == "" {
			return err
		}
		var remembered int64
		if err := t.row(`SELECT since FROM remembered`).scan(&remembered); err != nil {
			return err
		}
		owed, err := t.stretches(`former_parts`, a, seat.Room)
		if err != nil {
			return err
		}
		// What is newer than the position is left to the scans, which keep its order.
		owed = append(owed, stretch{g.began(), g.EventAt + 1})
		floor := max(owed.earliest(), g.reviewedAt-MaxLateness.Milliseconds(), remembered)
		if floor < g.EventAt {
			review = &Review{Seat: seat, UserID: a.UserID, Floor: floor, began: t.now, epoch: g.Epoch, owed: owed}
		}
		return nil
	})
	return review, err
}

// Covers reports whether an event belongs to the review.
func (r *Review) Covers(in *event.Incoming) bool {
	return in.Timestamp.UnixMilli() > r.Floor && r.owed.Cover(in)
}

// IngestReview routes those of the events that the agent has not had, or returns ErrStaleScan.
func (s *Store) IngestReview(ctx context.Context, review *Review, events []event.Incoming) error {
	if len(events) == 0 {
		return nil
	}
	return s.withListener(ctx, review.Seat, func(r *router, l *listener) error {
		if !l.Seated() || l.Epoch != review.epoch {
			return ErrStaleScan
		}
		return r.makeGood(l, events, review.owed)
	})
}

// EndReview lets the next review begin where this one can no longer have missed anything.
func (s *Store) EndReview(ctx context.Context, review *Review) error {
	return withAccount(ctx, s.write, review.Agent, func(t *tx, a *account) error {
		ended, err := t.change(`UPDATE grants SET reviewed_at = ? WHERE agent = ? AND room = ? AND epoch = ?`,
			review.began, a.key, review.Room, review.epoch)
		if ended == 0 {
			return err
		}
		return t.exec(`DELETE FROM former_parts WHERE agent = ? AND room = ? AND until < ?`,
			a.key, review.Room, review.began-MaxLateness.Milliseconds())
	})
}
