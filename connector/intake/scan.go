package intake

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/matrix"
	"github.com/matrix-connector/operator/connector/store"
)

const (
	// Most scans find nothing new, so the first page is small.
	firstPageSize = 10
	pageSize      = 100
	// maxOverlap is how far a scan looks behind its position. A homeserver may sort a late
	// event before one that it has already shown.
	maxOverlap = 10 * time.Minute
)

var errNoHistory = errors.New("the homeserver does not show the room's history yet")

// scan pages back to the position, then stores the pages from the oldest on. The position is
// an event's id, because homeservers disagree on what a token means in the other direction.
type scan struct {
	store   *store.Store
	seat    store.Seat
	vantage store.Vantage
	user    matrix.User
	began   time.Time
	// newest is kept, since asking for it again would give another page.
	newest matrix.Page
}

func (s *scan) run(ctx context.Context) (err error) {
	if s.newest, err = s.user.Messages(ctx, s.seat.Room, "", firstPageSize); err != nil {
		return err
	}
	position, opening := s.vantage.Position, s.vantage.EventID == ""
	if opening {
		if position, err = s.findStart(ctx); err != nil {
			return err
		}
	}
	// Only tokens are kept on the way back, so a long outage costs requests and not memory.
	var tokens []string
	var found bool
	err = s.walk(ctx, func(token string, events []event.Incoming) bool {
		tokens = append(tokens, token)
		found = slices.ContainsFunc(events, func(in event.Incoming) bool { return in.EventID == position.EventID })
		return found || (len(events) > 0 && !slices.ContainsFunc(events, func(in event.Incoming) bool { return at(&in) >= position.EventAt }))
	})
	if err != nil {
		return err
	}
	start := position
	for _, token := range slices.Backward(tokens) {
		page, err := s.page(ctx, token)
		if err != nil {
			return err
		}
		stretch := store.Scan{Seat: s.seat, Events: s.unseen(page.Events, start, found, opening), Position: position}
		if len(stretch.Events) == 0 && !opening {
			continue
		}
		if len(page.Events) > 0 {
			position.EventID, position.EventAt = page.Events[0].EventID, at(&page.Events[0])
			stretch.Position = position
		}
		if token == "" {
			stretch.CompleteAt = s.began.UnixMilli()
		}
		if err := s.store.IngestScan(ctx, stretch); err != nil {
			return err
		}
	}
	return nil
}

func at(in *event.Incoming) int64 { return in.Timestamp.UnixMilli() }

func (s *scan) page(ctx context.Context, token string) (matrix.Page, error) {
	if token == "" {
		return s.newest, nil
	}
	return s.user.Messages(ctx, s.seat.Room, token, pageSize)
}

// walk shows pages, the newest first, until it is told that it is done or the history ends.
func (s *scan) walk(ctx context.Context, done func(token string, events []event.Incoming) bool) error {
	for token := ""; ; {
		page, err := s.page(ctx, token)
		if err != nil || done(token, page.Events) || page.Next == "" || page.Next == token {
			return err
		}
		token = page.Next
	}
}

// unseen returns the events of a page that the store may not have seen, the oldest first.
// If the position's event is gone from the history, its time stands in for it.
func (s *scan) unseen(page []event.Incoming, position store.Position, found, opening bool) []event.Incoming {
	// The overlap must not reach events that retention has made the store forget.
	floor := max(position.Since, s.began.Add(-min(maxOverlap, s.vantage.Retention/2)).UnixMilli())
	var unseen []event.Incoming
	behind := false
	for i := range page {
		in := &page[i]
		isPosition := in.EventID == position.EventID
		behind = behind || isPosition
		ahead := !behind && (found || at(in) > position.EventAt)
		if ahead || (at(in) > floor && !opening) || (isPosition && opening && s.ownMembership(in) != "") {
			unseen = append(unseen, *in)
		}
	}
	slices.Reverse(unseen)
	return unseen
}

func (s *scan) ownMembership(in *event.Incoming) string {
	if in.Kind != event.Membership || in.ProfileChange || in.Member.UserID != s.vantage.UserID {
		return ""
	}
	return in.Member.Membership
}

// findStart returns the last event before the agent's part of the room: its invite, else its
// join, and in any case nothing from before its grant.
func (s *scan) findStart(ctx context.Context) (store.Position, error) {
	var join, last *event.Incoming
	err := s.walk(ctx, func(_ string, events []event.Incoming) bool {
		for i := range events {
			last = &events[i]
			switch membership := s.ownMembership(last); {
			case membership == event.Invited:
				join = nil
				return true
			case at(last) < s.vantage.ChangedAt:
				// An invite that the history does not show still opens what followed it.
				if s.vantage.Inviter != "" {
					join = nil
				}
				return true
			case membership == event.Joined:
				join = last
			case membership != "":
				return true
			}
		}
		return false
	})
	if join != nil {
		last = join
	}
	if err == nil && last == nil {
		err = errNoHistory
	}
	if err != nil {
		return store.Position{}, err
	}
	return store.Position{Epoch: s.vantage.Epoch, Since: at(last), EventID: last.EventID, EventAt: at(last)}, nil
}
