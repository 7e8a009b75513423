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

// scansPerReview is how many scan intervals lie between two reviews of a seat.
const scansPerReview = 10

// Review reads again what the scans have passed. A homeserver sorts a late event in by its
// place in the room's graph, which can be thousands of events behind the newest.
func (s *Scanner) Review(ctx context.Context, seat store.Seat) error {
	review, err := s.store.BeginReview(ctx, seat)
	if review == nil || err != nil {
		return err
	}
	user := s.client.As(review.UserID)
	for token, atFloor := "", false; ; {
		page, err := user.Messages(ctx, seat.Room, token, pageSize)
		if err != nil {
			return err
		}
		// One old timestamp may be another server's clock, so the next page has to agree.
		done := atFloor && !slices.ContainsFunc(page.Events, func(in event.Incoming) bool { return at(&in) > review.Floor })
		atFloor = len(page.Events) > 0 && at(&page.Events[len(page.Events)-1]) <= review.Floor
		covered := slices.DeleteFunc(page.Events, func(in event.Incoming) bool { return !review.Covers(&in) })
		slices.Reverse(covered)
		if err := s.store.IngestReview(ctx, review, covered); err != nil {
			return err
		}
		if done || page.Next == "" || page.Next == token {
			return s.store.EndReview(ctx, review)
		}
		token = page.Next
	}
}

// visitToReview leaves a seat that has changed hands to the scans, which ask for the next review.
func (s *Scanner) visitToReview(ctx context.Context, seat store.Seat) (time.Duration, error) {
	err := s.Review(ctx, seat)
	if errors.Is(err, store.ErrUnknownAgent) || errors.Is(err, store.ErrStaleScan) || matrix.IsRefusal(err) {
		return 0, nil
	}
	return 0, err
}
