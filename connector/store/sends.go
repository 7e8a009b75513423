package store

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/policy"
)

// Send is a queued event, or a room to create.
type Send struct {
	Seat
	UserID  string
	Mark    event.Mark
	Content []byte
	// Withdraws stands in for Content: the second of these is to be redacted.
	Withdraws *Copies
	// Forbidden is set if the agent's rules or membership no longer allow the send.
	Forbidden *policy.Refusal
	// Unscanned is true if the room has not been scanned since the agent got it, or got it back.
	Unscanned bool
	// Unfenced is true if the store is from a backup, and the seat has passed no fence since.
	Unfenced bool
}

// Outcome is where a submission stands.
type Outcome struct {
	Queued  bool
	RoomID  string
	EventID string
	// Failure is set if it was refused in the end.
	Failure *policy.Refusal
}

// QueuedSeats returns the seats that have sends to deliver.
func (s *Store) QueuedSeats(ctx context.Context) ([]Seat, error) {
	return within(ctx, s.read, func(t *tx) ([]Seat, error) {
		return collect(t.conn, func(seat *Seat) []any { return []any{&seat.Agent, &seat.Room} },
			`SELECT DISTINCT agents.id, room FROM sends INDEXED BY sends_queued JOIN agents ON agents.key = agent WHERE state = 'queued'`)
	})
}

func (t *tx) resumeSends(a *account) error {
	rooms, err := column[string](t.conn, `SELECT DISTINCT room FROM sends INDEXED BY sends_queued WHERE agent = ? AND state = 'queued'`, a.key)
	for _, room := range rooms {
		t.signal(SendsQueued, a.ID, room)
	}
	return err
}

// NextSend returns a seat's oldest queued send, judged by the rules of this moment. It
// returns nil if there is none, or if the agent's sends are on hold.
func (s *Store) NextSend(ctx context.Context, seat Seat) (next *Send, err error) {
	err = withAccount(ctx, s.read, seat.Agent, func(t *tx, a *account) error {
		if !a.active() {
			return nil
		}
		send := Send{Seat: seat, UserID: a.UserID}
		var tool string
		found, err := t.row(`SELECT id, once, iif(acks, answers, ''), tool, content FROM sends INDEXED BY sends_queued
			WHERE agent = ? AND room = ? AND state = 'queued' ORDER BY key LIMIT 1`, a.key, seat.Room).
			find(&send.Mark.ID, &send.Mark.Key, &send.Mark.Acks, &tool, &send.Content)
		if !found {
			return err
		}
		next = &send
		g, err := t.grant(a, seat.Room)
		if err != nil {
			return err
		}
		send.Unscanned = g.Seated() && g.EventID == ""
		if send.Unfenced, err = t.owesFence(a, seat.Room); err != nil {
			return err
		}
		if tool == withdrawal {
			if err := json.Unmarshal(send.Content, &send.Withdraws); err != nil {
				return err
			}
		}
		if err := stillAllowed(a, tool, &g); !errors.As(err, &send.Forbidden) {
			return err
		}
		return nil
	})
	return next, err
}

func stillAllowed(a *account, tool string, g *Grant) error {
	if tool == withdrawal {
		return checkJoined(a, g)
	}
	if err := policy.CheckTool(a.Agent, tool); err != nil || g.Room == "" {
		return err
	}
	if err := policy.CheckRoom(g.Access, policy.Write, g.Room); err != nil {
		return err
	}
	return checkJoined(a, g)
}

// Sent records that the homeserver took a send.
func (s *Store) Sent(ctx context.Context, send *Send, eventID string) error {
	return withAccount(ctx, s.write, send.Agent, func(t *tx, a *account) error {
		return t.noteSent(a, send.Mark, send.Room, eventID)
	})
}

// noteEcho learns from a room what one of our agents has sent there. The room is the
// truth: the homeserver's answer may have been lost, or the store restored since.
func (t *tx) noteEcho(in *event.Incoming) error {
	a, err := t.accountOfUser(in.Sender)
	if errors.Is(err, ErrUnknownAgent) {
		return nil
	}
	if err != nil {
		return err
	}
	if in.Mark.Acks != "" {
		if err := t.ackEvent(a, in.Mark.Acks, false); err != nil {
			return err
		}
	}
	if err := t.notePosted(a, in.ThreadID); err != nil {
		return err
	}
	return t.noteSent(a, *in.Mark, in.RoomID, in.EventID)
}

func (t *tx) noteSent(a *account, mark event.Mark, room, eventID string) error {
	var key int64
	var state, tool, knownID string
	var postedBefore bool
	const columns = `key, state, tool, event_id, id = ?2 AND room = ?4 AND event_id NOT IN ('', ?5) AND ?5 != ''`
	found, err := t.row(`SELECT `+columns+` FROM sends WHERE agent = ?1 AND once = ?3 AND once != '' AND state != 'failed'
		UNION ALL SELECT `+columns+` FROM sends WHERE id = ?2 AND agent = ?1`, a.key, mark.ID, mark.Key, room, eventID).
		find(&key, &state, &tool, &knownID, &postedBefore)
	if postedBefore {
		return t.withdraw(a, tool, room, Copies{First: knownID, Second: eventID})
	}
	if err != nil || state == "sent" || (!found && mark.Key == "") {
		return err
	}
	if !found {
		return t.exec(`INSERT INTO sends (id, call, agent, room, once, answers, acks, state, event_id, created_at, closed_at)
			VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?5 != '', 'sent', ?6, ?7, ?7) ON CONFLICT DO NOTHING`,
			mark.ID, a.key, room, mark.Key, mark.Acks, eventID, t.now)
	}
	t.wakeSenders(a.ID)
	if err := t.exec(`UPDATE sends SET state = 'sent', room = ?, event_id = ?, closed_at = ?, content = NULL WHERE key = ?`,
		room, eventID, t.now, key); err != nil {
		return err
	}
	detail := "send " + mark.ID
	if eventID != "" {
		detail += " is " + eventID
	}
	return t.audit(AuditRow{Agent: a.ID, Action: tool, Room: room, Outcome: OutcomeSent, Detail: detail})
}

// Fail ends a send, and the parts that were to follow it.
func (s *Store) Fail(ctx context.Context, send *Send, cause *policy.Refusal) error {
	return withAccount(ctx, s.write, send.Agent, func(t *tx, a *account) error {
		return t.fail(a, send.Mark.ID, cause)
	})
}

func (t *tx) fail(a *account, id string, cause *policy.Refusal) error {
	notice := event.Event{Kind: event.SendFailed, Timestamp: t.time.UTC(), Failure: &event.Failure{Code: string(cause.Code)}}
	var call string
	var mustTell bool
	// A reply that acknowledged its event is always told of: nothing else would bring that event up again.
	queued, err := t.row(`SELECT call, room, tool, idempotency_key, answers, unattended OR acks OR created_at <= ?
		FROM sends WHERE id = ? AND state = 'queued'`, t.store.openedAt, id).
		find(&call, &notice.RoomID, &notice.Failure.Tool, &notice.Failure.IdempotencyKey, &notice.Target, &mustTell)
	if !queued {
		return err
	}
	t.wakeSenders(a.ID)
	if err := t.exec(`UPDATE sends SET state = 'failed', code = ?, cause = ?, closed_at = ?, content = NULL WHERE call = ? AND state = 'queued'`,
		cause.Code, cause.Message, t.now, call); err != nil {
		return err
	}
	if err := t.audit(AuditRow{Agent: a.ID, Action: notice.Failure.Tool, Room: notice.RoomID, Outcome: string(cause.Code), Detail: "send " + id}); err != nil {
		return err
	}
	if !mustTell || notice.Failure.Tool == withdrawal {
		return nil
	}
	notice.Text = "A send of yours was not delivered. " + cause.Message
	// It needs no grant, for the cause may be that the room was taken away.
	e, err := made(notice, "")
	if err != nil {
		return err
	}
	_, err = t.enqueue(a, e, unlimited)
	return err
}

// Outcome says where a submission stands.
func (s *Store) Outcome(ctx context.Context, id string) (Outcome, error) {
	return within(ctx, s.read, func(t *tx) (Outcome, error) { return t.outcome(id) })
}

// StopWaiting is Outcome for a caller that will not ask again. A failure after it becomes a send_failed event.
func (s *Store) StopWaiting(ctx context.Context, id string) (Outcome, error) {
	return within(ctx, s.write, func(t *tx) (Outcome, error) {
		if err := t.exec(`UPDATE sends SET unattended = 1 WHERE call = ? AND state = 'queued'`, id); err != nil {
			return Outcome{}, err
		}
		return t.outcome(id)
	})
}

func (t *tx) outcome(id string) (outcome Outcome, err error) {
	type part struct {
		state, room, eventID string
		failure              policy.Refusal
	}
	parts, err := collect(t.conn, func(p *part) []any { return []any{&p.state, &p.room, &p.eventID, &p.failure.Code, &p.failure.Message} },
		`SELECT state, room, event_id, code, cause FROM sends WHERE call = ? ORDER BY key`, id)
	for i := range parts {
		if i == 0 {
			outcome.RoomID, outcome.EventID = parts[0].room, parts[0].eventID
		}
		outcome.Queued = outcome.Queued || parts[i].state == "queued"
		if parts[i].state == "failed" && outcome.Failure == nil {
			outcome.Failure = &parts[i].failure
		}
	}
	return outcome, err
}

// SkipSends lets an admin drop all of an agent's queued sends, and returns how many calls they were of.
func (s *Store) SkipSends(ctx context.Context, agentID string) (skipped int64, err error) {
	err = withAccount(ctx, s.write, agentID, func(t *tx, a *account) error {
		ids, err := column[string](t.conn, `SELECT min(id) FROM sends INDEXED BY sends_queued WHERE agent = ? AND state = 'queued' GROUP BY call`, a.key)
		if err != nil || len(ids) == 0 {
			return err
		}
		skipped = int64(len(ids))
		for _, id := range ids {
			if err := t.fail(a, id, policy.Refuse(policy.ToolDenied, "An admin dropped it. Do not send it again.")); err != nil {
				return err
			}
		}
		return t.audit(AuditRow{Agent: a.ID, Action: "skip", Outcome: OutcomeDone, Detail: "sends: " + strconv.FormatInt(skipped, 10)})
	})
	return skipped, err
}
