package conversations_test

import (
	"fmt"
	"testing"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestAgentsStopAnsweringEachOtherUntilAPersonWrites(t *testing.T) {
	t.Parallel()
	site := worldtest.NewSite(t, worldtest.Options{})
	other := worldtest.NewSite(t, worldtest.Options{Homeserver: site.Homeserver})
	for name, peerSite := range map[string]*worldtest.Site{"OnOneConnector": site, "OnTwoConnectors": other} {
		t.Run(name, func(t *testing.T) {
			chat := site.NewChat(t, v1alpha1.AgentSpec{Limits: v1alpha1.Limits{AgentTurns: new(int32(2))}})
			peer := peerSite.NewAgent(t, "peer", v1alpha1.AgentSpec{Rooms: worldtest.Rooms(chat.Room), Limits: v1alpha1.Limits{AgentTurns: new(int32(0))}})
			turn := func(number int) agent.ReplyArgs {
				ping := fmt.Sprint("ping ", number)
				peer.Send(t, chat.Room, ping)
				heard := chat.Agent.WaitForText(t, ping)
				if !heard.SenderIsAgent {
					t.Errorf("%+v is not known for an agent's", heard)
				}
				return agent.ReplyArgs{Sequence: heard.Sequence, Text: "pong", Ack: true}
			}
			worldtest.Sent(t, chat.Agent, roster.ToolReply, turn(1))
			worldtest.Sent(t, chat.Agent, roster.ToolReply, turn(2))
			third := turn(3)
			chat.Agent.Refused(t, "loop_stopped", roster.ToolReply, third)
			site.Restart(t)
			chat.Agent.Refused(t, "loop_stopped", roster.ToolReply, third)

			chat.Say(t, "carry on")
			chat.Agent.WaitForText(t, "carry on")
			worldtest.Call[agent.ReplyResult](t, chat.Agent, roster.ToolReply, third)
		})
	}
}
