package store

import (
	"context"
	"time"
)

// Seats returns every seat that has both a grant and a membership.
func (s *Store) Seats(ctx context.Context) ([]Seat, error) {
	return within(ctx, s.read, func(t *tx) ([]Seat, error) {
		return collect(t.conn, func(seat *Seat) []any { return []any{&seat.Agent, &seat.Room} },
			`SELECT agents.id, room FROM grants JOIN agents ON agents.key = agent WHERE access != 'None' AND membership = 'join'`)
	})
}

// Vantage is where a scan starts from.
type Vantage struct {
	Grant
	UserID string
	// Retention is how long the store remembers that it has seen an event.
	Retention time.Duration
	Arrears   Stretches
	// Unscanned is the time after which the room may hold sends or arrears that no scan has seen,
	// or 0. It outlasts a reset of the position.
	Unscanned int64
}

// Vantage returns a seat's vantage, or ErrUnknownAgent.
func (s *Store) Vantage(ctx context.Context, seat Seat) (vantage Vantage, err error) {
	err = withAccount(ctx, s.read, seat.Agent, func(t *tx, a *account) error {
		settings, err := t.settings()
		if err != nil {
			return err
		}
		vantage = Vantage{UserID: a.UserID, Retention: settings.Retention}
		if vantage.Grant, err = t.grant(a, seat.Room); err != nil {
			return err
		}
		vantage.Unscanned = max(0, vantage.EventAt-Lateness.Milliseconds())
		vantage.Arrears, err = t.stretches(`arrears`, a, seat.Room)
		for _, owed := range vantage.Arrears {
			if vantage.Unscanned == 0 || owed.since < vantage.Unscanned {
				vantage.Unscanned = owed.since
			}
		}
		return err
	})
	return vantage, err
}
