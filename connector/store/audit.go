package store

import (
	"context"
	"math"
	"time"

	"github.com/matrix-connector/operator/connector/policy"
)

// The outcomes of audit rows, besides the codes of refusals.
const (
	OutcomeDone   = "done"
	OutcomeQueued = "queued"
	OutcomeSent   = "sent"
)

// denialsPerMinute is how many rows one agent's denials may take. The rest are counted in one.
const denialsPerMinute = 60

// AuditRow is one entry of the audit log. It never holds a message's text or a token.
type AuditRow struct {
	At      time.Time `json:"at"`
	Agent   string    `json:"agent"`
	Action  string    `json:"action"`
	Room    string    `json:"room,omitempty"`
	Outcome string    `json:"outcome"`
	Detail  string    `json:"detail,omitempty"`
	Count   int64     `json:"count"`
}

func (t *tx) audit(row AuditRow) error {
	return t.exec(`INSERT INTO audit (at, agent, action, room, outcome, detail) VALUES (?, ?, substr(?, 1, 64), substr(?, 1, 255), ?, ?)`,
		t.now, row.Agent, row.Action, row.Room, row.Outcome, row.Detail)
}

// AuditDenial records a refused call. The call's own transaction was rolled back, so this is another.
func (s *Store) AuditDenial(ctx context.Context, call Call, refusal *policy.Refusal) error {
	return withAccount(ctx, s.write, call.Agent, func(t *tx, a *account) error {
		return t.auditDenial(a, AuditRow{Action: call.Tool, Room: refusal.Room, Outcome: string(refusal.Code)})
	})
}

// auditDenial keeps an agent that is denied without pause from filling the volume.
func (t *tx) auditDenial(a *account, row AuditRow) error {
	var denials int
	if err := t.row(`UPDATE meters SET denials = iif(denial_minute = ?1, denials + 1, 1), denial_minute = ?1 WHERE agent = ?2
		RETURNING denials`, t.now/time.Minute.Milliseconds(), a.key).scan(&denials); err != nil {
		return err
	}
	if denials > denialsPerMinute+1 {
		return t.exec(`UPDATE audit SET count = count + 1 WHERE key = (
			SELECT key FROM audit WHERE agent = ? AND action = '*' ORDER BY key DESC LIMIT 1)`, a.ID)
	}
	if denials > denialsPerMinute {
		row = AuditRow{Action: "*", Outcome: row.Outcome, Detail: "further denials in this minute"}
	}
	row.Agent = a.ID
	return t.audit(row)
}

// AuditFilter selects audit rows. A zero field selects all.
type AuditFilter struct {
	Agent string `json:"agent,omitempty"`
	// Room is an id, or an alias that an agent lists or that the room has.
	Room    string    `json:"room,omitempty"`
	Outcome string    `json:"outcome,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Until   time.Time `json:"until,omitzero"`
	// Limit keeps the newest rows.
	Limit int `json:"limit"`
}

// Audit returns the rows that a filter selects, the oldest first.
func (s *Store) Audit(ctx context.Context, filter AuditFilter) ([]AuditRow, error) {
	until := int64(math.MaxInt64)
	if !filter.Until.IsZero() {
		until = filter.Until.UnixMilli()
	}
	return within(ctx, s.read, func(t *tx) ([]AuditRow, error) {
		return collect(t.conn, func(r *AuditRow) []any {
			return []any{instant{&r.At}, &r.Agent, &r.Action, &r.Room, &r.Outcome, &r.Detail, &r.Count}
		}, `SELECT at, agent, action, room, outcome, detail, count FROM (
				SELECT * FROM audit WHERE ?1 IN ('', agent) AND ?3 IN ('', outcome) AND at BETWEEN ?4 AND ?5
				AND (?2 IN ('', room) OR room IN (SELECT room FROM aliases WHERE alias = ?2 UNION SELECT id FROM rooms WHERE alias = ?2))
				ORDER BY key DESC LIMIT ?6
			) ORDER BY key`, filter.Agent, filter.Room, filter.Outcome, filter.Since.UnixMilli(), until, filter.Limit)
	})
}
