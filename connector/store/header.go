package store

import (
	"context"

	"github.com/matrix-connector/operator/connector/event"
)

// Header is what the store keeps of every event, without its text.
type Header struct {
	RoomID   string
	EventID  string
	Kind     event.Kind
	Sender   string
	ThreadID string
	Target   string
	Redacted bool
}

// HeaderOf returns the header of an event that was fetched from the homeserver.
func HeaderOf(in *event.Incoming) Header {
	return Header{
		RoomID: in.RoomID, EventID: in.EventID, Kind: in.Kind, Sender: in.Sender, ThreadID: in.ThreadID, Target: in.Target,
		Redacted: in.Kind == event.Other,
	}
}

// Header looks an event up in a room.
func (s *Store) Header(ctx context.Context, room, eventID string) (header Header, found bool, err error) {
	err = s.read(ctx, func(t *tx) error {
		header, found, err = t.header(room, eventID)
		return err
	})
	return header, found, err
}

// header also knows an agent's own send before its echo has arrived.
func (t *tx) header(room, eventID string) (Header, bool, error) {
	h := Header{RoomID: room, EventID: eventID}
	found, err := t.row(`SELECT kind, sender, thread, target, redacted FROM events WHERE id = ?1 AND room = ?2
		UNION ALL
		SELECT 'message', user_id, thread, '', 0 FROM sends JOIN agents ON agents.key = agent
		WHERE event_id = ?1 AND event_id != '' AND room = ?2`, eventID, room).find(&h.Kind, &h.Sender, &h.ThreadID, &h.Target, &h.Redacted)
	return h, found, err
}
