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
	keptPages     = 2
)

var (
	errNoHistory = errors.New("the homeserver does not show the room's history yet")
	errNoReturn  = errors.New("the room's history does not show yet that the agent is back")
)

// scan pages back to the position, then stores the pages from the oldest on. The position is
// an event's id, because homeservers disagree on what a token means in the other direction.
type scan struct {
	store   *store.Store
	seat    store.Seat
	vantage store.Vantage
	user    matrix.User
	began   time.Time
	// pages are the newest few, by token. Asking for the very newest again would give another page.
	pages map[string]matrix.Page
}

func (s *scan) run(ctx context.Context) (err error) {
	position, opening := s.vantage.Position, s.vantage.EventID == ""
	if opening {
		if err := s.lookBack(ctx); err != nil {
			return err
		}
		if position, err = s.findStart(ctx); err != nil {
			return err
		}
	}
	way, err := s.wayBack(ctx, position, opening)
	if err != nil {
		return err
	}
	if len(way.late) > 0 {
		if err := s.store.IngestScan(ctx, store.Scan{Seat: s.seat, Events: way.late, Position: position}); err != nil {
			return err
		}
	}
	start := position
	for _, token := range slices.Backward(way.tokens) {
		page, err := s.page(ctx, token)
		if err != nil {
			return err
		}
		stretch := store.Scan{Seat: s.seat, Events: s.unseen(page.Events, start, way.found, opening), Position: position}
		if len(stretch.Events) == 0 && !opening {
			continue
		}
		if len(page.Events) > 0 && (way.found || at(&page.Events[0]) > start.EventAt) {
			// Another server's clock may be ahead, and then all that follows would seem older.
			position.EventID, position.EventAt = page.Events[0].EventID, min(at(&page.Events[0]), time.Now().UnixMilli())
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

// way leads from the newest event back to the position. It has tokens and not pages, so a long
// outage costs requests and not memory.
type way struct {
	tokens []string
	// found is false if the position's event is gone from the history.
	found bool
	// late are the recent events on the pages behind the position's, the oldest first.
	late []event.Incoming
}

func (s *scan) wayBack(ctx context.Context, position store.Position, opening bool) (w way, err error) {
	hopeless := max(position.Since, position.EventAt-store.MaxLateness.Milliseconds())
	err = s.walk(ctx, func(token string, events []event.Incoming) bool {
		if w.found {
			w.late = append(w.late, slices.DeleteFunc(slices.Clone(events), func(in event.Incoming) bool { return at(&in) <= s.overlap(position) })...)
		} else {
			w.tokens = append(w.tokens, token)
			w.found = slices.ContainsFunc(events, func(in event.Incoming) bool { return in.EventID == position.EventID })
		}
		switch {
		case len(events) == 0:
			return false
		case w.found:
			return opening || at(&events[len(events)-1]) <= s.settled(position)
		}
		return !slices.ContainsFunc(events, func(in event.Incoming) bool { return at(&in) >= hopeless })
	})
	slices.Reverse(w.late)
	return w, err
}

// settled returns the time up to which every event was there for the last scan to see.
func (s *scan) settled(position store.Position) int64 {
	return max(position.Since, max(position.EventAt, s.vantage.ScannedAt)-store.Lateness.Milliseconds())
}

// overlap returns the time back to which events behind the position are looked at again. It
// must not reach events that retention has made the store forget.
func (s *scan) overlap(position store.Position) int64 {
	floor := min(s.settled(position), s.began.Add(-store.MaxLateness).UnixMilli())
	return max(floor, position.Since, s.began.Add(-s.vantage.Retention/2).UnixMilli())
}

func at(in *event.Incoming) int64 { return in.Timestamp.UnixMilli() }

func (s *scan) page(ctx context.Context, token string) (matrix.Page, error) {
	if page, kept := s.pages[token]; kept {
		return page, nil
	}
	size := pageSize
	if token == "" {
		size = firstPageSize
	}
	page, err := s.user.Messages(ctx, s.seat.Room, token, size)
	if err == nil && len(s.pages) < keptPages {
		s.pages[token] = page
	}
	return page, err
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
	floor := s.overlap(position)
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

// isFormerExit reports whether the store knows of this exit, and has seen the agent join since.
func (s *scan) isFormerExit(in *event.Incoming) bool {
	membership := s.ownMembership(in)
	return (membership == event.Left || membership == event.Banned) && at(in) <= s.vantage.MembershipAt
}

// findStart returns the last event before the agent's part of the room: its invite, else its
// join, and in any case nothing from before its grant.
func (s *scan) findStart(ctx context.Context) (store.Position, error) {
	var join, last *event.Incoming
	sawJoin := false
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
				join, sawJoin = last, true
			case membership != "":
				return true
			}
		}
		return false
	})
	if join != nil {
		last = join
	}
	switch {
	case err != nil:
		return store.Position{}, err
	case last == nil:
		return store.Position{}, errNoHistory
	case !sawJoin && s.isFormerExit(last):
		// What follows a kick is not the agent's.
		return store.Position{}, errNoReturn
	}
	return store.Position{Epoch: s.vantage.Epoch, Since: at(last), EventID: last.EventID, EventAt: at(last)}, nil
}
