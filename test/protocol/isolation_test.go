package protocol

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestAgentsOnSharedConnectionsSeeOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	// No two agents have the same tools, and each has a room and a message of its own.
	extras := []string{roster.ToolReply, roster.ToolCreateRoom, roster.ToolReadHistory, roster.ToolReact, roster.ToolSetTyping, roster.ToolGetFile}
	chats := map[string]*worldtest.Chat{}
	for _, extra := range extras {
		chat := site.NewChat(t, v1alpha1.AgentSpec{Tools: []v1alpha1.Tool{roster.ToolNextEvent, roster.ToolListRooms, v1alpha1.Tool(extra)}})
		chat.Deliver(t, "for "+chat.Agent.Name)
		chats[extra] = chat
	}

	// With far fewer connections than callers, each carries the calls of every agent.
	pool := &http.Client{Transport: &http.Transport{MaxConnsPerHost: 3, MaxIdleConnsPerHost: 3}}
	defer pool.CloseIdleConnections()
	var callers errgroup.Group
	for extra, chat := range chats {
		own := map[string]string{
			listTools:                           `"name":"` + extra + `"`,
			toolCall("matrix_next_event", "{}"): "for " + chat.Agent.Name,
			toolCall("matrix_list_rooms", "{}"): chat.Room,
		}
		var foreign []string
		for otherExtra, other := range chats {
			if other != chat {
				foreign = append(foreign, `"name":"`+otherExtra+`"`, other.Agent.Name, other.Room, other.Person.UserID)
			}
		}
		for request, want := range own {
			callers.Go(func() error {
				for range 20 {
					got, err := exchange(t.Context(), pool, chat.Agent, request)
					leaked := slices.ContainsFunc(foreign, func(mark string) bool { return strings.Contains(got, mark) })
					if err != nil || leaked || !strings.Contains(got, want) {
						return errors.Join(err, fmt.Errorf("%s sent %s and got %s", chat.Agent.Name, request, got))
					}
				}
				return nil
			})
		}
	}
	if err := callers.Wait(); err != nil {
		t.Error(err)
	}
}

func exchange(ctx context.Context, pool *http.Client, caller *worldtest.Agent, body string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, caller.URL, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = headers(caller.Token)
	response, err := pool.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return string(answer), err
}

func TestAnotherAgentsSequenceReachesNothing(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	other := site.NewAgent(t, "other", v1alpha1.AgentSpec{})
	sequence := chat.Deliver(t, "private").Sequence

	other.Refused(t, "not_found", roster.ToolReply, agent.ReplyArgs{Sequence: sequence, Text: "leaked", Ack: true})
	other.Refused(t, "invalid_argument", roster.ToolAckEvent, agent.AckEventArgs{Sequence: sequence})
	worldtest.WantTexts(t, worldtest.Call[agent.NextEventResult](t, other, roster.ToolNextEvent, agent.NextEventArgs{After: sequence - 1}).Events)
	worldtest.WantTexts(t, chat.Agent.Pending(t), "private")
	chat.WantAnswers(t)
}
