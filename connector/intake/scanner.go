package intake

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/matrix"
	"github.com/matrix-connector/operator/connector/store"
	"github.com/matrix-connector/operator/connector/work"
)

const (
	scanWorkers = 4
	// scanSpacing stretches the interval once there are so many seats that they would
	// take more than ten requests a second.
	scanSpacing = 100 * time.Millisecond
	// A homeserver can push an event before its history shows it. So a scan that a push asks
	// for waits a little, and is repeated for a while.
	nudgeDelay  = 200 * time.Millisecond
	nudgeRepeat = 2 * time.Second
	nudgeLasts  = 5 * time.Second
)

// Scanner reads rooms as each agent's own user, to find the events whose pushes were lost.
type Scanner struct {
	store    *store.Store
	client   *matrix.Client
	interval time.Duration
	queue    *work.Queue[store.Seat]
	// reviews have a worker of their own, so that a long one holds up no scan.
	reviews *work.Queue[store.Seat]

	mutex sync.Mutex
	// nudged has every seat that is being scanned, with the last time that a push asked for it.
	nudged map[store.Seat]time.Time
}

// NewScanner returns a scanner that visits each seat once per interval.
func NewScanner(s *store.Store, client *matrix.Client, interval time.Duration, log *slog.Logger) *Scanner {
	scanner := &Scanner{
		store: s, client: client, interval: interval,
		queue: work.NewQueue[store.Seat]("scan", log), reviews: work.NewQueue[store.Seat]("review", log),
		nudged: map[store.Seat]time.Time{},
	}
	s.Subscribe(store.SeatToScan, scanner.Nudge)
	return scanner
}

// Nudge has a seat scanned soon, and from then on.
func (s *Scanner) Nudge(seat store.Seat) {
	s.mutex.Lock()
	s.nudged[seat] = time.Now()
	s.mutex.Unlock()
	s.queue.AddAfter(seat, nudgeDelay)
}

// ScanAll has every seat scanned, as after an outage.
func (s *Scanner) ScanAll(ctx context.Context) error {
	seats, err := s.store.Seats(ctx)
	for _, seat := range seats {
		s.queue.Add(seat)
	}
	return err
}

// Run scans until the context ends.
func (s *Scanner) Run(ctx context.Context) error {
	if err := s.ScanAll(ctx); err != nil {
		return err
	}
	var running sync.WaitGroup
	running.Go(func() { s.reviews.Run(ctx, 1, s.visitToReview) })
	s.queue.Run(ctx, scanWorkers, s.visit)
	running.Wait()
	return nil
}

func (s *Scanner) visit(ctx context.Context, seat store.Seat) (time.Duration, error) {
	seated, err := s.CatchUp(ctx, seat)
	if err != nil {
		return 0, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !seated {
		delete(s.nudged, seat)
		return 0, nil
	}
	nudgedAt := s.nudged[seat]
	s.nudged[seat] = nudgedAt // a seat that was never nudged counts towards the spacing too
	interval := max(s.interval, time.Duration(len(s.nudged))*scanSpacing)
	// The queue keeps the earliest of these times.
	s.reviews.AddAfter(seat, scansPerReview*interval)
	if time.Since(nudgedAt) < nudgeLasts {
		return min(nudgeRepeat, s.interval), nil
	}
	return interval, nil
}

// CatchUp brings a seat up to date. When it returns, the store has seen all that the room's
// history showed the agent when it was called, the agent's own sends included.
func (s *Scanner) CatchUp(ctx context.Context, seat store.Seat) (seated bool, err error) {
	for {
		vantage, err := s.store.Vantage(ctx, seat)
		if errors.Is(err, store.ErrUnknownAgent) {
			return false, nil
		}
		if err != nil || !vantage.Seated() {
			return false, err
		}
		scan := s.newScan(seat, vantage)
		err = scan.run(ctx)
		switch {
		case errors.Is(err, store.ErrStaleScan):
			continue
		case matrix.IsRefusal(err), errors.Is(err, errNoReturn):
			return false, s.confirmGone(ctx, seat, scan.user, vantage.Grant, err)
		default:
			return true, err
		}
	}
}

// FindSends is CatchUp for the sender. It also looks into a room that was taken away, since an
// agent that is told that a send failed will make it again.
func (s *Scanner) FindSends(ctx context.Context, seat store.Seat) error {
	if seated, err := s.CatchUp(ctx, seat); seated || err != nil {
		return err
	}
	vantage, err := s.store.Vantage(ctx, seat)
	if err != nil {
		return err
	}
	if err := s.newScan(seat, vantage).lookBack(ctx); !matrix.IsRefusal(err) {
		return err
	}
	return nil
}

func (s *Scanner) newScan(seat store.Seat, vantage store.Vantage) *scan {
	return &scan{store: s.store, seat: seat, vantage: vantage, user: s.client.As(vantage.UserID), began: time.Now(), pages: map[string]matrix.Page{}}
}

// confirmGone tells a kick that was never pushed from a history that lags behind a join.
func (s *Scanner) confirmGone(ctx context.Context, seat store.Seat, user matrix.User, grant store.Grant, refusal error) error {
	joined, err := user.JoinedRooms(ctx)
	if err != nil {
		return err
	}
	if slices.Contains(joined, seat.Room) {
		return refusal
	}
	return s.store.NoteMembership(ctx, seat.Agent, grant, event.Left)
}
