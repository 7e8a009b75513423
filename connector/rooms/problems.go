package rooms

import (
	"fmt"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/matrix"
	"github.com/matrix-connector/operator/connector/policy"
	"github.com/matrix-connector/operator/connector/roster"
)

// maxProblems keeps the report of thousands of agents within a ConfigMap.
const maxProblems = 5

// problems says, for each listed room that the agent is not well in, what to do about it.
func (v *visit) problems() (problems []roster.Problem) {
	for _, entry := range v.Agent.Rooms {
		if problem := v.problem(entry); problem.Reason != "" && len(problems) < maxProblems {
			problem.Message = entry.Room + ": " + problem.Message
			problems = append(problems, problem)
		}
	}
	return problems
}

func (v *visit) problem(entry roster.Room) roster.Problem {
	if entry.Access == roster.AccessNone {
		return roster.Problem{}
	}
	if problem, refused := v.refused[entry.Room]; refused && policy.IsAlias(entry.Room) {
		return problem
	}
	room, user := v.room(v.target(entry)), v.Agent.UserID
	problem := v.refused[room.Room]
	switch {
	case !room.Granted():
		return roster.Problem{}
	case room.Successor != "":
		return roster.Problem{Reason: roster.ReasonRoomUpgraded, Message: fmt.Sprintf(
			"the room was upgraded to %.255q. List that room or an alias of it, and invite %s there.", room.Successor, user)}
	case room.Membership == event.Joined:
		return roster.Problem{}
	case room.Membership == event.Banned:
		return roster.Problem{Reason: roster.ReasonBanned, Message: user + " is banned. Unban it, then invite it."}
	case room.Membership == event.Left:
		return roster.Problem{Reason: roster.ReasonKicked, Message: user + " was removed from the room. Invite it again."}
	case problem.Reason == roster.ReasonNotInvited:
		problem.Message = "invite " + user + " to the room."
	}
	return problem
}

func aliasProblem(err error) roster.Problem {
	if matrix.IsNotFound(err) {
		return roster.Problem{Reason: roster.ReasonAliasNotFound, Message: "no room has this alias. Check its spelling, or add it to the room's addresses."}
	}
	return roster.Problem{Reason: roster.ReasonJoinFailed, Message: fmt.Sprintf("the alias could not be resolved: %.200v", err)}
}

func joinProblem(err error) roster.Problem {
	if matrix.IsForbidden(err) {
		return roster.Problem{Reason: roster.ReasonNotInvited}
	}
	return roster.Problem{Reason: roster.ReasonJoinFailed, Message: fmt.Sprintf("could not join. Check that the room exists: %.200v", err)}
}
