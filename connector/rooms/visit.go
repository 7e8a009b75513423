package rooms

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/matrix"
	"github.com/matrix-connector/operator/connector/policy"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/connector/store"
)

// visit is one pass over one agent.
type visit struct {
	*Keeper
	*memory
	store.Situation
	user matrix.User
	// refresh is true if what the homeserver said before is to be asked again.
	refresh bool
	// later collects the failures of single rooms, which are tried again without holding up the rest.
	later []error
}

func (v *visit) run(ctx context.Context) error {
	if v.refresh {
		clear(v.refused)
	}
	if err := v.ensureUser(ctx); err != nil || v.Standing.Problem != nil {
		return err
	}
	// A person's client encrypts for the devices that exist when it sends, which can be right
	// after the invite. So an agent that people may invite needs its device beforehand.
	if slices.ContainsFunc(v.Agent.InvitesFrom, policy.NamesPeople) {
		v.later = append(v.later, passing(v.user.PrepareEncryption(ctx)))
	}
	// Aliases come before invites and joins, since an alias may be what forbids a room.
	for _, step := range []func(context.Context) error{v.resolveAliases, v.adoptGrants, v.findInvites, v.tendRooms} {
		if err := step(ctx); err != nil {
			return err
		}
		if err := v.reload(ctx); err != nil {
			return err
		}
	}
	v.Standing.Rooms, v.Standing.Settled = v.problems(), store.Wishes(v.Agent)
	return errors.Join(append(v.later, v.saveGrants(ctx))...)
}

// reload keeps the policy that the visit began with: a newer one has queued a visit of its own.
func (v *visit) reload(ctx context.Context) error {
	now, err := v.store.Situation(ctx, v.Agent.ID)
	v.Rooms, v.Aliases = now.Rooms, now.Aliases
	return err
}

func (v *visit) ensureUser(ctx context.Context) error {
	if !v.Standing.Registered {
		err := v.user.Register(ctx)
		if matrix.IsRefusal(err) {
			v.Standing.Problem = &roster.Problem{Reason: roster.ReasonUserRefused, Message: fmt.Sprintf(
				"The homeserver will not register %s (%.200v). Check that it has this connector's current registration, "+
					"and that spec.homeserver.serverName is its name.", v.Agent.UserID, err)}
			return nil
		}
		if err != nil {
			return err
		}
		v.Standing.Registered, v.Standing.Problem = true, nil
	}
	if v.Standing.DisplayName == v.Agent.DisplayName {
		return nil
	}
	err := v.user.SetDisplayName(ctx, v.Agent.DisplayName)
	if matrix.IsRefusal(err) {
		v.log.Warn("the homeserver refused a display name", "agent", v.Agent.ID, "error", err)
	} else if err != nil {
		return err
	}
	v.Standing.DisplayName = v.Agent.DisplayName
	return nil
}

func (v *visit) room(id string) store.Room {
	if i := slices.IndexFunc(v.Rooms, func(room store.Room) bool { return room.Room == id }); i >= 0 {
		return v.Rooms[i]
	}
	return store.Room{}
}

// resolveAliases keeps an alias's last resolution when the homeserver has none to give.
func (v *visit) resolveAliases(ctx context.Context) error {
	for _, entry := range v.Agent.Rooms {
		last := v.Aliases[entry.Room]
		_, refused := v.refused[entry.Room]
		moving := v.room(last).Successor != ""
		// An invite may be to the room that has only now been given the alias.
		if !policy.IsAlias(entry.Room) || (!v.refresh && !moving && (last != "" || (refused && !v.invited()))) {
			continue
		}
		room, via, err := v.user.ResolveAlias(ctx, entry.Room)
		if err != nil {
			if err := v.refuse(entry.Room, err, aliasProblem(err)); err != nil {
				return err
			}
			continue
		}
		delete(v.refused, entry.Room)
		v.via[room] = via
		if room == last {
			if moving && v.stillOld[last] < aliasRechecks {
				v.stillOld[last]++
				v.queue.AddAfter(v.Agent.ID, aliasRecheck)
			}
			continue
		}
		// If the room was upgraded, its tombstone must be known first, or what is pending from it would be withheld.
		if last != "" {
			if _, err := v.scanner.CatchUp(ctx, store.Seat{Agent: v.Agent.ID, Room: last}); err != nil {
				v.later = append(v.later, err)
			}
		}
		if err := v.store.NoteAlias(ctx, v.Agent.ID, entry.Room, room); err != nil {
			return err
		}
	}
	return nil
}

func (v *visit) invited() bool {
	return slices.ContainsFunc(v.Rooms, func(room store.Room) bool { return room.Membership == event.Invited })
}

// refuse notes that the homeserver has answered for a room, though not with a yes. If it has
// not answered at all, the room was not tried, and the error ends the visit.
func (v *visit) refuse(room string, err error, problem roster.Problem) error {
	answer, answered := errors.AsType[*matrix.Error](err)
	if !matrix.IsRefusal(err) {
		if !answered || answer.Code == "" || answer.Status < 500 {
			return err
		}
		// This is how a homeserver says that it cannot reach another.
		v.later = append(v.later, err)
		v.revision = ""
	}
	v.refused[room] = problem
	return nil
}

// adoptGrants takes up the rooms that a lost or restored volume has forgotten.
func (v *visit) adoptGrants(ctx context.Context) error {
	if v.adopted || (len(v.Agent.InvitesFrom) == 0 && !policy.MayUse(v.Agent, roster.ToolCreateRoom)) {
		return nil
	}
	saved, err := v.user.LoadGrants(ctx)
	if err != nil {
		return err
	}
	for _, grant := range saved {
		if v.room(grant.RoomID).Origin != (policy.Origin{}) {
			continue
		}
		var mark *event.Mark
		if grant.Created {
			if mark, err = v.user.CreationMark(ctx, grant.RoomID); passing(err) != nil {
				return err
			}
		}
		origin := policy.Origin{Inviter: grant.Inviter, Direct: grant.Direct, Created: grant.Created}
		if err := v.store.AdoptRoom(ctx, v.Agent.ID, grant.RoomID, origin, mark); err != nil {
			return err
		}
	}
	v.adopted = true
	return nil
}

// saveGrants waits for adoptGrants, or it would overwrite what that has yet to read.
func (v *visit) saveGrants(ctx context.Context) error {
	var grants []matrix.Grant
	for _, room := range v.Rooms {
		if room.Membership == event.Joined && (room.Inviter != "" || room.Created) {
			grants = append(grants, matrix.Grant{RoomID: room.Room, Inviter: room.Inviter, Direct: room.Direct, Created: room.Created})
		}
	}
	document, err := json.Marshal(grants)
	digest := store.Digest(string(document))
	if err != nil || !v.adopted || digest == v.Standing.SavedGrants || (grants == nil && v.Standing.SavedGrants == "") {
		return err
	}
	if err := passing(v.user.SaveGrants(ctx, grants)); err != nil {
		return err
	}
	v.Standing.SavedGrants = digest
	return nil
}

// findInvites looks for invites whose pushes were lost, if one could matter.
func (v *visit) findInvites(ctx context.Context) error {
	outside := slices.ContainsFunc(v.Rooms, func(room store.Room) bool { return room.Granted() && !room.Seated() })
	if !v.refresh || (len(v.Agent.InvitesFrom) == 0 && !outside) {
		return nil
	}
	invites, err := v.user.Invites(ctx)
	if err != nil {
		v.later = append(v.later, passing(err))
	}
	if len(invites) == 0 {
		return nil
	}
	return v.store.NoteInvites(ctx, v.Agent.ID, invites)
}
