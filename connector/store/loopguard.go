package store

import (
	"time"

	"github.com/matrix-connector/operator/connector/policy"
)

// loopIdle is the silence of other agents after which the count starts again.
const loopIdle = 10 * time.Minute

func (g *Grant) amongAgents(now int64) bool {
	return g.agentSpokeAt > 0 && now-g.agentSpokeAt < loopIdle.Milliseconds()
}

// noteSpeaker remembers who spoke last in an agent's room. A bot's notice counts as an
// agent's, or a bot that answers every message would keep resetting the guard.
func (t *tx) noteSpeaker(l *listener, arrived *arrival) error {
	person := !arrived.sender.Agent && !arrived.Notice
	if person && l.agentSpokeAt == 0 {
		return nil
	}
	if person || !l.amongAgents(t.now) {
		l.turns = 0
	}
	l.agentSpokeAt = t.now
	if person {
		l.agentSpokeAt = 0
	}
	return t.exec(`UPDATE grants SET turns = ?, agent_spoke_at = ? WHERE agent = ? AND room = ?`, l.turns, l.agentSpokeAt, l.key, l.Room)
}

// takeTurn counts a send that follows another agent's message with no person between.
func (t *tx) takeTurn(a *account, g *Grant) error {
	if a.Limits.AgentTurns == 0 || !g.amongAgents(t.now) {
		return nil
	}
	if g.turns >= a.Limits.AgentTurns {
		return policy.Refuse(policy.LoopStopped, "Only agents have spoken in this room for your last %d sends (spec.limits.agentTurns). "+
			"Acknowledge the event without replying. You can send here again once a person has written.", g.turns).In(g.Room)
	}
	return t.exec(`UPDATE grants SET turns = turns + 1 WHERE agent = ? AND room = ?`, a.key, g.Room)
}
