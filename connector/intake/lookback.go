package intake

import (
	"context"
	"slices"

	"github.com/matrix-connector/operator/connector/event"
)

// lookBack covers what a reset of the position would pass over: the agent's own sends, which
// must not be made again, and the messages that it is still owed.
func (s *scan) lookBack(ctx context.Context) error {
	if s.vantage.Unscanned == 0 {
		return nil
	}
	// Retention may have made the store forget that it delivered anything older.
	floor := max(s.vantage.Unscanned, s.began.Add(-s.vantage.Retention).UnixMilli())
	passedOver := func(in event.Incoming) bool {
		return at(&in) <= floor || !s.vantage.Arrears.Cover(&in) && (in.Sender != s.vantage.UserID || in.Mark == nil)
	}
	var tokens []string
	err := s.walk(ctx, func(token string, events []event.Incoming) bool {
		if slices.ContainsFunc(events, func(in event.Incoming) bool { return !passedOver(in) }) {
			tokens = append(tokens, token)
		}
		return len(events) > 0 && at(&events[len(events)-1]) <= floor
	})
	if err != nil {
		return err
	}
	for _, token := range slices.Backward(tokens) {
		page, err := s.page(ctx, token)
		if err != nil {
			return err
		}
		missed := slices.DeleteFunc(slices.Clone(page.Events), passedOver)
		slices.Reverse(missed)
		if err := s.store.IngestMissed(ctx, s.seat, missed); err != nil {
			return err
		}
	}
	return nil
}
