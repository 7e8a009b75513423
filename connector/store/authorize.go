package store

import (
	"context"
	"errors"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/policy"
)

// Call is an agent's use of a tool.
type Call struct {
	Agent string
	Tool  string
	// Arguments is a digest of the call's arguments, less its confirmation token.
	Arguments string
	// Confirmation is the token that the call brings, if any.
	Confirmation string
	// Confirmed is true once an earlier step of the same call has spent the token.
	Confirmed bool
}

// errNeedsWriter ends a read that turns out to have something to record.
var errNeedsWriter = errors.New("the call needs the writer")

// caller applies the tool ACL as this transaction sees it.
func (t *tx) caller(call Call) (*account, error) {
	a, err := t.account(call.Agent)
	if errors.Is(err, ErrUnknownAgent) || (err == nil && !a.active()) {
		return nil, policy.Refuse(policy.ToolDenied, "Your Agent is suspended, paused or removed. Try again once an admin has restored it.")
	}
	if err != nil {
		return nil, err
	}
	return a, policy.CheckTool(a.Agent, call.Tool)
}

// authorized runs a function behind the tool ACL: on a reader, and again on the writer
// if it asks for that.
func authorized[T any](ctx context.Context, s *Store, call Call, do func(*tx, *account) (T, error)) (T, error) {
	result, err := within(ctx, s.read, as(call, do))
	if errors.Is(err, errNeedsWriter) {
		return within(ctx, s.write, as(call, do))
	}
	return result, err
}

func as[T any](call Call, do func(*tx, *account) (T, error)) func(*tx) (T, error) {
	return func(t *tx) (none T, err error) {
		a, err := t.caller(call)
		if err != nil {
			return none, err
		}
		return do(t, a)
	}
}

func (t *tx) needWriter() error {
	if t.conn != t.store.writer {
		return errNeedsWriter
	}
	return nil
}

// permit applies the room ACL. room is an id, or an alias that the agent lists.
func (t *tx) permit(a *account, room string, need policy.Need) (Grant, error) {
	if policy.IsAlias(room) {
		if _, err := t.row(`SELECT room FROM aliases WHERE agent = ? AND alias = ? AND NOT former`, a.key, room).find(&room); err != nil {
			return Grant{}, err
		}
	}
	g, err := t.grant(a, room)
	if err != nil {
		return g, err
	}
	return g, policy.CheckRoom(g.Access, need, room)
}

// checkJoined comes after the room ACL, so that only a granted room is told apart from none.
func checkJoined(a *account, g *Grant) error {
	if g.Membership == event.Joined {
		return nil
	}
	return policy.Refuse(policy.RoomDenied, "You were granted that room, but are not in it. A member has to invite %s.", a.UserID).In(g.Room)
}

// Permit decides a call that the homeserver answers, and spends its confirmation if it needs one.
func (s *Store) Permit(ctx context.Context, call Call, room string, need policy.Need) (Grant, error) {
	return authorized(ctx, s, call, func(t *tx, a *account) (Grant, error) {
		g, err := t.permit(a, room, need)
		if err != nil {
			return g, err
		}
		if err := checkJoined(a, &g); err != nil {
			return g, err
		}
		return g, t.confirm(a, call)
	})
}

// ListRooms returns the rooms that the agent has any access to.
func (s *Store) ListRooms(ctx context.Context, call Call) ([]Room, error) {
	return authorized(ctx, s, call, func(t *tx, a *account) (granted []Room, err error) {
		if err := t.confirm(a, call); err != nil {
			return nil, err
		}
		rooms, err := t.rooms(a)
		for i := range rooms {
			if rooms[i].Granted() {
				granted = append(granted, rooms[i])
			}
		}
		return granted, err
	})
}
