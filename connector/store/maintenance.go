package store

import (
	"context"
	"time"
)

const (
	// pruneChunk is how many rows one commit removes, so that no other write waits long.
	pruneChunk = 500
	// threadMemory is the least time for which an agent follows a thread after its last post there.
	threadMemory = 90 * 24 * time.Hour
)

// A sweep deletes up to ?2 rows that are older than ?1.
var sweeps = []string{
	`DELETE FROM audit WHERE key IN (SELECT key FROM audit ORDER BY key LIMIT ?2) AND at < ?1`,
	`DELETE FROM sends WHERE key IN (SELECT key FROM sends WHERE state != 'queued' ORDER BY key LIMIT ?2) AND closed_at < ?1`,
	`DELETE FROM confirmations WHERE digest IN (SELECT digest FROM confirmations WHERE expires_at < ?1 LIMIT ?2)`,
	`DELETE FROM outbox WHERE (agent, sequence) IN (SELECT agent, sequence FROM outbox INDEXED BY outbox_made
		WHERE body IS NOT NULL AND event IS NULL AND state != 'pending' AND closed_at < ?1 LIMIT ?2)`,
}

// Prune removes what is older than the retention time. Age never removes a pending event
// or a queued send.
func (s *Store) Prune(ctx context.Context) error {
	settings, err := within(ctx, s.read, (*tx).settings)
	if err != nil {
		return err
	}
	horizon := s.Now().Add(-settings.Retention).UnixMilli()
	// Half the retention is left for senders' clocks, since events are pruned by the time of their arrival.
	if err := s.write(ctx, func(t *tx) error {
		return t.exec(`UPDATE remembered SET since = max(since, ?)`, horizon+settings.Retention.Milliseconds()/2)
	}); err != nil {
		return err
	}
	if err := s.pruneEvents(ctx, horizon); err != nil {
		return err
	}
	for _, sweep := range sweeps {
		for deleted := int64(pruneChunk); deleted == pruneChunk; {
			if deleted, err = within(ctx, s.write, func(t *tx) (int64, error) { return t.change(sweep, horizon, pruneChunk) }); err != nil {
				return err
			}
		}
	}
	return s.write(ctx, func(t *tx) error { return t.pruneRooms(horizon) })
}

// pruneEvents walks the old events once, by key, so that a large backlog is not read again for each chunk.
func (s *Store) pruneEvents(ctx context.Context, horizon int64) error {
	for after, more := int64(0), true; more; {
		err := s.write(ctx, func(t *tx) error {
			var last, oldest int64
			if err := t.row(`SELECT coalesce(max(key), 0), coalesce(min(received_at), ?3) FROM (
				SELECT key, received_at FROM events WHERE key > ?1 ORDER BY key LIMIT ?2)`, after, pruneChunk, horizon).scan(&last, &oldest); err != nil {
				return err
			}
			if more = oldest < horizon; !more {
				return nil
			}
			first := after
			after = last
			// An event's row is what keeps a scan from delivering it again, so it stays until every scan has passed it.
			return t.exec(`DELETE FROM events WHERE key > ?1 AND key <= ?2 AND received_at < ?3
				AND NOT EXISTS (SELECT 1 FROM outbox WHERE event = events.key AND (state = 'pending' OR closed_at >= ?3))
				AND NOT EXISTS (SELECT 1 FROM grants WHERE room = events.room AND access != 'None' AND membership = 'join'
					AND position_at < sent_at AND scanned_at <= received_at)`, first, last, horizon)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tx) pruneRooms(horizon int64) error {
	if err := t.exec(`DELETE FROM threads WHERE posted_at < ?`, min(horizon, t.now-threadMemory.Milliseconds())); err != nil {
		return err
	}
	if err := t.exec(`DELETE FROM members WHERE room NOT IN (SELECT room FROM grants)`); err != nil {
		return err
	}
	return t.exec(`DELETE FROM rooms WHERE id NOT IN (SELECT room FROM grants UNION SELECT room FROM aliases)`)
}

// Erase removes all that the store holds of an agent whose retention has run out, but for
// its audit rows. If the agent has come back meanwhile, it stays, and joins its rooms again.
func (s *Store) Erase(ctx context.Context, agentID string) error {
	return withAccount(ctx, s.write, agentID, func(t *tx, a *account) error {
		erased, err := t.change(`DELETE FROM agents WHERE key = ? AND removed_at > 0`, a.key)
		if err != nil {
			return err
		}
		if erased == 0 {
			t.signal(RoomsToSettle, a.ID, "")
			return t.exec(`UPDATE grants SET membership = '', `+resetPosition+` WHERE agent = ?`, a.key)
		}
		t.wakeReaders(a.ID)
		t.wakeSenders(a.ID)
		t.signal(AgentErased, a.ID, "")
		t.afterCommit = append(t.afterCommit, func() {
			s.policies.Delete(a.key)
			s.paused.Delete(a.ID)
		})
		return t.audit(AuditRow{Agent: a.ID, Action: "erase", Outcome: OutcomeDone})
	})
}
