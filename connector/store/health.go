package store

import (
	"context"
	"time"
)

// Health is the state of the store at a glance.
type Health struct {
	UsedBytes int64         `json:"usedBytes"`
	FreeBytes int64         `json:"freeBytes"`
	Agents    []AgentHealth `json:"agents"`
}

// AgentHealth is how one agent keeps up.
type AgentHealth struct {
	ID            string     `json:"id"`
	UserID        string     `json:"userID"`
	State         AgentState `json:"state"`
	Rooms         int64      `json:"rooms"`
	Cursor        int64      `json:"cursor"`
	Pending       int64      `json:"pending"`
	OldestPending time.Time  `json:"oldestPending,omitzero"`
	// NextSequence is that of the oldest pending event.
	NextSequence int64 `json:"nextSequence,omitempty"`
	QueuedSends  int64 `json:"queuedSends"`
}

// AgentState says whether an agent may call, and if not, why.
type AgentState string

// The states.
const (
	Active     AgentState = "Active"
	Suspended  AgentState = "Suspended"
	Paused     AgentState = "Paused"
	Removed    AgentState = "Removed"
	Unreadable AgentState = "Unreadable"
)

const agentState = `CASE WHEN removed_at > 0 THEN 'Removed' WHEN locked THEN 'Unreadable' WHEN paused THEN 'Paused'
	WHEN policy ->> 'suspended' THEN 'Suspended' ELSE 'Active' END`

// Health reads the store's health. Its cost grows with the agents, not with their backlogs.
func (s *Store) Health(ctx context.Context) (Health, error) {
	return within(ctx, s.read, func(t *tx) (health Health, err error) {
		var reusable int64
		if health.UsedBytes, reusable, err = t.pages(); err != nil {
			return health, err
		}
		if health.FreeBytes, err = s.FreeBytes(); err != nil {
			return health, err
		}
		health.FreeBytes += reusable
		health.Agents, err = collect(t.conn, func(a *AgentHealth) []any {
			return []any{&a.ID, &a.UserID, &a.State, &a.Cursor, &a.Pending, instant{&a.OldestPending}, &a.NextSequence, &a.Rooms, &a.QueuedSends}
		}, `SELECT id, user_id, `+agentState+`, cursor, pending, queued_at, coalesce(sequence, 0),
				(SELECT count(*) FROM grants WHERE agent = agents.key AND access != 'None' AND membership = 'join'),
				(SELECT count(*) FROM sends INDEXED BY sends_queued WHERE agent = agents.key AND state = 'queued')
			FROM agents JOIN meters ON meters.agent = agents.key
			LEFT JOIN outbox ON outbox.agent = agents.key AND sequence = (
				SELECT min(sequence) FROM outbox INDEXED BY outbox_pending WHERE agent = agents.key AND state = 'pending')
			ORDER BY id`)
		return health, err
	})
}
