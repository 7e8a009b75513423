package store

import (
	"encoding/json"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/policy"
	"github.com/matrix-connector/operator/connector/roster"
)

// route judges an event for one agent, once however often it arrives.
func (r *router) route(l *listener, arrived *arrival) error {
	if arrived.Sender == l.UserID || arrived.Kind == event.Other || arrived.Kind == event.RoomChange || arrived.ProfileChange {
		return nil
	}
	if !arrived.fresh {
		judged, err := r.exists(`SELECT 1 FROM outbox WHERE event = ?1 AND agent = ?2
			UNION ALL SELECT 1 FROM verdicts WHERE event = ?1 AND agent = ?2`, arrived.key, l.key)
		if judged || err != nil {
			return err
		}
	}
	return r.sort(l, arrived)
}

// sort holds an event that cannot be judged yet, and judges any other.
func (r *router) sort(l *listener, arrived *arrival) error {
	if arrived.redacted {
		return r.keepOut(l, arrived, policy.Redacted)
	}
	admitted := policy.Admit(l.Agent, l.Terms, arrived.sender) == policy.Wake
	switch {
	case arrived.Kind == event.Encrypted && admitted:
		return r.holdSealed(l, arrived)
	case arrived.Kind == event.Edit && admitted:
		return r.holdEdit(l, arrived)
	case arrived.Kind == event.Message || arrived.Kind == event.Encrypted:
		if err := r.noteSpeaker(l, arrived); err != nil {
			return err
		}
	}
	return r.judge(l, arrived)
}

func (r *router) judge(l *listener, arrived *arrival) error {
	relation, err := r.relation(l, arrived)
	if err != nil {
		return err
	}
	if rule := policy.Judge(l.Agent, l.Terms, arrived.sender, arrived.Incoming, relation); rule != policy.Wake {
		return r.keepOut(l, arrived, rule)
	}
	return r.deliver(l, arrived)
}

func (t *tx) keepOut(l *listener, arrived *arrival, rule policy.Rule) error {
	return t.exec(`REPLACE INTO verdicts VALUES (?, ?, ?)`, arrived.key, l.key, string(rule))
}

func (r *router) relation(l *listener, arrived *arrival) (relation policy.Relation, err error) {
	if arrived.ThreadID != "" && l.Deliver == roster.DeliverThreads {
		relation.InThread, err = r.exists(`SELECT 1 FROM threads WHERE agent = ? AND root = ?`, l.key, arrived.ThreadID)
		if err == nil && !relation.InThread {
			relation.InThread, err = r.wrote(&l.account, l.Room, arrived.ThreadID)
		}
	}
	if err != nil || arrived.Target == "" {
		return relation, err
	}
	// A redaction follows only what could have been read; an edit or a reaction also what will be.
	if arrived.Kind == event.Redaction {
		if err := r.settleFetches(); err != nil {
			return relation, err
		}
	}
	relation.KnowsTarget, err = r.exists(`SELECT 1 FROM outbox WHERE agent = ?1 AND room = ?4 AND (?3 OR fetched_at > 0 OR queued_at < ?5) AND event IN (
			SELECT key FROM events WHERE id = ?2 UNION ALL
			SELECT key FROM events WHERE target = ?2 AND target != '' AND kind = 'edit')`,
		l.key, arrived.Target, arrived.Kind != event.Redaction, l.Room, r.store.fetches.lostBefore)
	if err == nil && !relation.KnowsTarget && arrived.Kind == event.Reaction {
		relation.KnowsTarget, err = r.wrote(&l.account, l.Room, arrived.Target)
	}
	return relation, err
}

func (t *tx) wrote(a *account, room, eventID string) (bool, error) {
	header, found, err := t.header(room, eventID)
	return found && header.Sender == a.UserID, err
}

// deliver puts an event in an outbox. Its body is stored once, however many agents get it.
func (r *router) deliver(l *listener, arrived *arrival) error {
	if arrived.size == 0 {
		if err := r.storeBody(arrived); err != nil {
			return err
		}
	}
	return r.offer(l, arrived, entry{
		event: arrived.key, kind: arrived.Kind, room: arrived.RoomID, thread: arrived.ThreadID,
		mentionsMe: policy.Mentions(l.Agent, arrived.Incoming), size: arrived.size,
	})
}

// offer queues an entry, or counts it as missed if the outbox is full.
func (r *router) offer(l *listener, arrived *arrival, e entry) error {
	taken, err := r.enqueue(&l.account, e, capacity{events: int64(l.Limits.Pending), bytes: r.share})
	if taken || err != nil {
		return err
	}
	if err := r.keepOut(l, arrived, policy.OutboxFull); err != nil {
		return err
	}
	if err := r.exec(`UPDATE events SET body = NULL WHERE key = ?1 AND NOT EXISTS (SELECT 1 FROM outbox WHERE event = ?1)`, arrived.key); err != nil {
		return err
	}
	arrived.size = 0
	return r.noteGap(&l.account, arrived.RoomID, arrived.Timestamp)
}

func (r *router) storeBody(arrived *arrival) error {
	plain, err := r.plain(arrived)
	if err != nil {
		return err
	}
	body, err := json.Marshal(plain)
	if err != nil {
		return err
	}
	arrived.size = int64(len(body))
	return r.exec(`UPDATE events SET body = ? WHERE key = ? AND body IS NULL`, string(body), arrived.key)
}

// plain returns the part of an event that is the same for every agent.
func (r *router) plain(arrived *arrival) (plain event.Event, err error) {
	plain = arrived.Event
	plain.SenderIsAgent = arrived.sender.Agent
	member := [2]string{arrived.RoomID, arrived.Sender}
	name, known := r.names[member]
	if !known {
		name, err = r.name(arrived.RoomID, arrived.Sender)
		r.names[member] = name
	}
	plain.SenderName = name
	return plain, err
}
