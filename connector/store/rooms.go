package store

import (
	"context"

	"github.com/matrix-connector/operator/connector/event"
)

// Room is a grant with what is known of its room.
type Room struct {
	Grant
	Name      string
	Alias     string
	Successor string
	Encrypted bool
}

func (t *tx) rooms(a *account) ([]Room, error) {
	return collect(t.conn, func(r *Room) []any { return append(r.fields(), &r.Name, &r.Alias, &r.Successor, &r.Encrypted) },
		`SELECT `+grantColumns+`, coalesce(name, ''),
			coalesce((SELECT min(alias) FROM aliases WHERE agent = grants.agent AND room = grants.room AND NOT former), rooms.alias, ''),
			coalesce(successor, ''), coalesce(encrypted, 0)
		FROM grants LEFT JOIN rooms ON rooms.id = grants.room WHERE grants.agent = ? ORDER BY grants.room`, a.key)
}

// NoteRoomState records a room's state as the homeserver gives it now.
func (s *Store) NoteRoomState(ctx context.Context, room string, facts event.RoomFacts, names map[string]string) error {
	return s.write(ctx, func(t *tx) error {
		for userID, name := range names {
			if err := t.exec(`INSERT INTO members VALUES (?1, ?2, ?3, 0) ON CONFLICT DO UPDATE SET name = ?3 WHERE name != ?3`,
				room, userID, name); err != nil {
				return err
			}
		}
		return t.noteRoom(room, facts)
	})
}

func (t *tx) noteRoom(room string, facts event.RoomFacts) error {
	if err := t.exec(`INSERT INTO rooms (id) VALUES (?) ON CONFLICT DO NOTHING`, room); err != nil {
		return err
	}
	if err := t.exec(`UPDATE rooms SET name = coalesce(?, name), alias = coalesce(?, alias) WHERE id = ?`,
		facts.Name, facts.Alias, room); err != nil {
		return err
	}
	changed, err := t.change(`UPDATE rooms SET successor = coalesce(?1, successor), encrypted = encrypted OR ?2
		WHERE id = ?3 AND (successor != coalesce(?1, successor) OR encrypted < ?2)`, facts.Successor, facts.Encrypted, room)
	if err != nil || changed == 0 {
		return err
	}
	// Its agents now need a device, or have an alias to follow.
	accounts, err := collect(t.conn, (*account).fields,
		`SELECT `+accountColumns+` FROM grants JOIN agents ON agents.key = agent WHERE room = ?`, room)
	if err != nil {
		return err
	}
	for i := range accounts {
		a := &accounts[i]
		if err := t.loadPolicy(a); err != nil {
			return err
		}
		t.signal(RoomsToSettle, a.ID, "")
		if facts.Successor != nil {
			if err := t.regrant(a, t.now); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *tx) noteName(in *event.Incoming) error {
	if in.Member.Membership != event.Joined {
		return nil
	}
	return t.exec(`INSERT INTO members VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET name = ?3, named_at = ?4 WHERE named_at <= ?4`,
		in.RoomID, in.Member.UserID, in.Member.Name, in.Timestamp.UnixMilli())
}

func (t *tx) name(room, userID string) (name string, err error) {
	_, err = t.row(`SELECT name FROM members WHERE room = ? AND user_id = ?`, room, userID).find(&name)
	return name, err
}

// NameSenders fills in the display names of events that were read from a room's history.
func (s *Store) NameSenders(ctx context.Context, events []event.Event) error {
	return s.read(ctx, func(t *tx) (err error) {
		for i := range events {
			if events[i].SenderName, err = t.name(events[i].RoomID, events[i].Sender); err != nil {
				return err
			}
		}
		return nil
	})
}
