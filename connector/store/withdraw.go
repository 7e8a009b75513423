package store

import (
	"encoding/json"

	"github.com/matrix-connector/operator/connector/roster"
)

// withdrawal stands in a send's tool column. Its content is Copies.
const withdrawal = "withdraw"

// Copies are the ids of two events that one send became, in the order in which they were seen.
type Copies struct {
	First  string `json:"first"`
	Second string `json:"second"`
}

// withdraw has the second copy of a send redacted. A homeserver can call a send failed, show
// no trace of it behind a fence, and still post it minutes later.
func (t *tx) withdraw(a *account, tool, room string, copies Copies) error {
	// Without a tool, the send was learnt from the room, and the copy that it names may be withdrawn already.
	if tool == "" || tool == withdrawal || tool == roster.ToolDeleteMessage {
		return nil
	}
	content, err := json.Marshal(copies)
	if err != nil {
		return err
	}
	queued, err := t.change(`INSERT INTO sends (id, call, agent, room, tool, created_at, content)
		VALUES (?1, ?1, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`, Digest(withdrawal, copies.Second), a.key, room, withdrawal, t.now, content)
	if queued == 0 {
		return err
	}
	t.signal(SendsQueued, a.ID, room)
	return t.audit(AuditRow{Agent: a.ID, Action: withdrawal, Room: room, Outcome: OutcomeQueued, Detail: "a second copy, " + copies.Second})
}
