package ops

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

// onSends applies middleware to one agent's sends, and lets all else pass, such as the connector's own probe.
func onSends(sender *worldtest.Agent, middleware worldtest.Middleware) worldtest.Middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, "/send/") && r.URL.Query().Get("user_id") == sender.UserID {
				middleware(next).ServeHTTP(w, r)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	}
}

func TestThrottledSendWaitsAsToldAndGoesOutOnce(t *testing.T) {
	site := worldtest.Exclusive(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	attempts := make(chan time.Time, 100)
	site.InterceptRequests(onSends(chat.Agent, func(next http.Handler) http.Handler {
		if attempts <- time.Now(); len(attempts) > 1 {
			return next
		}
		return worldtest.Answer(http.StatusTooManyRequests, `{"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 2500}`)(next)
	}))

	chat.Agent.Send(t, chat.Room, "patient")
	chat.Person.WaitForText(t, chat.Room, "patient")
	chat.WantAnswers(t, "patient")
	if len(attempts) != 2 {
		t.Fatalf("the send was tried %d times, want 2", len(attempts))
	}
	if first, second := <-attempts, <-attempts; second.Sub(first) < 2500*time.Millisecond {
		t.Errorf("it waited only %s", second.Sub(first))
	}
}

func TestSendThatTheHomeserverPostsTwiceStandsOnce(t *testing.T) {
	site := worldtest.Exclusive(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	site.InterceptRequests(onSends(chat.Agent, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if err != nil {
				t.Error(err)
			}
			again := r.Clone(r.Context())
			again.URL.Path, again.URL.RawPath = r.URL.Path+"again", ""
			r.Body, again.Body = io.NopCloser(bytes.NewReader(body)), io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(httptest.NewRecorder(), again)
			next.ServeHTTP(w, r)
		})
	}))

	chat.Agent.Send(t, chat.Room, "doubled")
	site.InterceptRequests(nil)
	wait.For(t, "a copy to be redacted", func() bool { return slices.Contains(chat.Answers(t), "") })
	chat.Agent.Send(t, chat.Room, "last")
	chat.Person.WaitForText(t, chat.Room, "last")
	if got := slices.Sorted(slices.Values(chat.Answers(t))); !slices.Equal(got, []string{"", "doubled", "last"}) {
		t.Errorf("the agent's messages are %q", got)
	}
}

func TestSendWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	site := worldtest.Exclusive(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	// Without the push of its own message, the connector has to look for it.
	site.InterceptPushes(worldtest.Answer(http.StatusOK, "{}"))
	var attempts atomic.Int64
	site.InterceptRequests(onSends(chat.Agent, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// To the homeserver each attempt is a new transaction, as if it had forgotten the last.
			attempt := attempts.Add(1)
			r.URL.Path, r.URL.RawPath = fmt.Sprint(r.URL.Path, attempt), ""
			if attempt > 1 {
				next.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		})
	}))

	chat.Agent.Send(t, chat.Room, "only once")
	chat.Agent.Send(t, chat.Room, "next in line")
	chat.Person.WaitForText(t, chat.Room, "next in line")
	chat.WantAnswers(t, "only once", "next in line")
}

func TestRoomWhoseAnswerIsLostIsCreatedOnceAndGranted(t *testing.T) {
	site := worldtest.Exclusive(t)
	for name, pushes := range map[string]worldtest.Middleware{"with pushes": nil, "without": worldtest.Answer(http.StatusOK, "{}")} {
		t.Run(name, func(t *testing.T) {
			creator := site.NewAgent(t, "creator", v1alpha1.AgentSpec{Tools: []v1alpha1.Tool{"*"}})
			var attempts atomic.Int64
			site.InterceptPushes(pushes)
			site.InterceptRequests(func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if strings.HasSuffix(r.URL.Path, "/createRoom") && attempts.Add(1) == 1 {
						next.ServeHTTP(httptest.NewRecorder(), r)
						w.WriteHeader(http.StatusBadGateway)
						return
					}
					next.ServeHTTP(w, r)
				})
			})

			created := worldtest.Sent(t, creator, roster.ToolCreateRoom, agent.CreateRoomArgs{})
			creator.Send(t, created.RoomID, "mine")
			if rooms := creator.ListRooms(t); len(rooms) != 1 || attempts.Load() != 1 {
				t.Errorf("%d attempts gave the rooms %+v", attempts.Load(), rooms)
			}
		})
	}
}

func TestRoomThatIsMadeBeforeARefusalCountsAsSent(t *testing.T) {
	site := worldtest.Exclusive(t)
	creator := site.NewAgent(t, "creator", v1alpha1.AgentSpec{Tools: []v1alpha1.Tool{"*"}})
	site.InterceptRequests(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/createRoom") {
				next.ServeHTTP(httptest.NewRecorder(), r)
				worldtest.Answer(http.StatusForbidden, `{"errcode": "M_FORBIDDEN", "error": "cannot invite"}`)(next).ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	sent := func() float64 { return site.Metric(t, "sends_total", `outcome="sent"`) }
	before := sent()

	worldtest.Sent(t, creator, roster.ToolCreateRoom, agent.CreateRoomArgs{})
	wait.For(t, "the room to be counted", func() bool { return sent() > before })
}

func TestRefusedSendIsReportedAndDoesNotBlockTheRoom(t *testing.T) {
	site := worldtest.Exclusive(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	site.InterceptRequests(onSends(chat.Agent, worldtest.Answer(http.StatusForbidden, `{"errcode": "M_FORBIDDEN", "error": "muted"}`)))
	chat.Agent.Refused(t, "homeserver_refused", roster.ToolSendMessage, agent.SendMessageArgs{Room: chat.Room, Text: "refused"})

	site.InterceptRequests(nil)
	chat.Agent.Send(t, chat.Room, "accepted")
	chat.WantAnswers(t, "accepted")
}

func TestSendsQueuedDuringAnOutageLeaveOnlyIfStillGranted(t *testing.T) {
	t.Parallel()
	site := worldtest.NewSite(t, worldtest.Options{})
	kept := site.NewChat(t, v1alpha1.AgentSpec{})
	taken, helper := kept.OtherRoom(t), kept.Agent
	question := kept.Deliver(t, "question")
	site.Homeserver.Stop()

	var sends errgroup.Group
	for tool, arguments := range map[string]any{
		roster.ToolReply:       agent.ReplyArgs{Sequence: question.Sequence, Text: "late answer", Ack: true},
		roster.ToolSendMessage: agent.SendMessageArgs{Room: taken.Room, Text: "leaked", IdempotencyKey: "doomed"},
	} {
		sends.Go(func() error {
			result, err := worldtest.Try[agent.SendResult](t.Context(), helper, tool, arguments)
			if err == nil && result.Status != "queued" {
				err = fmt.Errorf("%s got %+v, want queued", tool, result)
			}
			return err
		})
	}
	if err := sends.Wait(); err != nil {
		t.Fatal(err)
	}
	site.WaitCondition(t, v1alpha1.ConditionHomeserverConnected, metav1.ConditionFalse)
	helper.Edit(t, func(resource *v1alpha1.Agent) { resource.Spec.Rooms = worldtest.Rooms(kept.Room) })
	wait.For(t, "the room to be taken away", func() bool { return len(helper.ListRooms(t)) == 1 })
	site.Kill()
	site.Start(t) // The pod turns ready without the homeserver.

	if err := site.Homeserver.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	site.WaitCondition(t, v1alpha1.ConditionReady, metav1.ConditionTrue)
	kept.Person.WaitForText(t, kept.Room, "late answer")
	if failed := helper.Next(t); failed.Kind != event.SendFailed || failed.Failure.Code != "room_denied" || failed.Failure.IdempotencyKey != "doomed" {
		t.Errorf("got %+v, %+v; want the failure of the second send", failed, failed.Failure)
	}
	kept.WantAnswers(t, "late answer")
	taken.WantAnswers(t)
}

func TestHomeserverURLMayEndInASlashOrHaveAPrefix(t *testing.T) {
	site := worldtest.Exclusive(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	var connector v1alpha1.MatrixConnector
	site.Get(t, worldtest.ConnectorName, &connector)
	plain := connector.Spec.Homeserver.URL
	for _, suffix := range []string{"/", "/chat/matrix", "/chat/", ""} {
		prefix := strings.TrimSuffix(suffix, "/")
		site.InterceptRequests(func(next http.Handler) http.Handler { return http.StripPrefix(prefix, next) })
		site.Update(t, func(spec *v1alpha1.MatrixConnectorSpec) { spec.Homeserver.URL = plain + suffix })
		text := fmt.Sprintf("suffix of %d characters", len(suffix))
		chat.Agent.Send(t, chat.Room, text)
		chat.Person.WaitForText(t, chat.Room, text)
	}
}
