package store

import (
	"context"
	"time"

	"github.com/matrix-connector/operator/connector/policy"
	"github.com/matrix-connector/operator/connector/roster"
)

// Trace is all that the store knows of what became of one event. It holds none of its text.
type Trace struct {
	Header
	// ReceivedAt is zero if the event never arrived, or is past the retention time.
	ReceivedAt time.Time
	Retention  time.Duration
	Fates      []Fate
}

// Fate is what became of an event for one agent.
type Fate struct {
	Agent, UserID string
	State         AgentState
	Grant         Grant
	// MayRead says whether the agent has the tool to fetch events with.
	MayRead bool
	// Rule is set if the event was judged and kept out.
	Rule policy.Rule
	// Sequence is 0 unless the event reached the outbox.
	Sequence                       int64
	OutboxState                    string
	FetchedAt, ClosedAt, LeaseEnds time.Time
	// Ahead is the number of earlier events that are still pending.
	Ahead int64
	// ReplyState is that of the agent's last reply to the event, if it made one.
	ReplyState, ReplyEventID, ReplyCause string
	// Denial is the agent's last denied call since the event arrived.
	Denial AuditRow
}

// Trace follows an event. room may be empty, and matters only if the event never arrived.
func (s *Store) Trace(ctx context.Context, eventID, room string) (Trace, error) {
	// On a volume that takes no writes, a trace that misses the latest fetches is better than none.
	_ = s.write(ctx, func(*tx) error { return nil })
	return within(ctx, s.read, func(t *tx) (Trace, error) {
		trace := Trace{Header: Header{EventID: eventID, RoomID: room}}
		settings, err := t.settings()
		if err != nil {
			return trace, err
		}
		trace.Retention = settings.Retention
		if _, err := t.row(`SELECT room FROM aliases WHERE alias = ?1 AND NOT former UNION ALL SELECT id FROM rooms WHERE alias = ?1 AND alias != ''`,
			room).find(&trace.RoomID); err != nil {
			return trace, err
		}
		var key int64
		if _, err := t.row(`SELECT key, room, kind, sender, redacted, received_at FROM events WHERE id = ?`, eventID).
			find(&key, &trace.RoomID, &trace.Kind, &trace.Sender, &trace.Redacted, instant{&trace.ReceivedAt}); err != nil {
			return trace, err
		}
		trace.Fates, err = collect(t.conn, func(f *Fate) []any { return []any{&f.Agent, &f.UserID, &f.State} },
			`SELECT id, user_id, `+agentState+` FROM agents ORDER BY id`)
		for i := 0; err == nil && i < len(trace.Fates); i++ {
			err = t.traceFate(&trace, key, &trace.Fates[i])
		}
		return trace, err
	})
}

func (t *tx) traceFate(trace *Trace, event int64, f *Fate) error {
	a, err := t.account(f.Agent)
	if err != nil {
		return err
	}
	f.MayRead = policy.MayUse(a.Agent, roster.ToolNextEvent)
	if f.Grant, err = t.grant(a, trace.RoomID); err != nil {
		return err
	}
	if _, err := t.row(`SELECT rule FROM verdicts WHERE event = ? AND agent = ?`, event, a.key).find(&f.Rule); err != nil {
		return err
	}
	queued, err := t.row(`SELECT sequence, state, fetched_at, closed_at, iif(lease_micro / 1000 > ?3, lease_micro / 1000, 0),
			(SELECT count(*) FROM outbox INDEXED BY outbox_pending WHERE agent = o.agent AND state = 'pending' AND sequence < o.sequence)
		FROM outbox o WHERE event = ?1 AND agent = ?2 AND body IS NULL ORDER BY sequence DESC`, event, a.key, t.now).
		find(&f.Sequence, &f.OutboxState, instant{&f.FetchedAt}, instant{&f.ClosedAt}, instant{&f.LeaseEnds}, &f.Ahead)
	if !queued {
		return err
	}
	if _, err := t.row(`SELECT state, event_id, cause FROM sends WHERE answers = ? AND answers != '' AND agent = ? AND id = call ORDER BY key DESC`,
		trace.EventID, a.key).find(&f.ReplyState, &f.ReplyEventID, &f.ReplyCause); err != nil {
		return err
	}
	_, err = t.row(`SELECT at, action, outcome FROM audit WHERE agent = ? AND at >= ? AND room IN ('', ?) AND action GLOB 'matrix_*'
		AND outcome IN ('tool_denied', 'room_denied', 'rate_limited', 'loop_stopped', 'confirmation_required', 'confirmation_invalid')
		ORDER BY key DESC`, a.ID, trace.ReceivedAt.UnixMilli(), trace.RoomID).find(instant{&f.Denial.At}, &f.Denial.Action, &f.Denial.Outcome)
	return err
}
