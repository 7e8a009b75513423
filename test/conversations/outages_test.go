package conversations_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"maunium.net/go/mautrix"
	mxevent "maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/homeserver"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

// wire stands between a connector and its homeserver. Like Matrix Authentication Service, it has no /login.
type wire struct {
	dropPushes, failState atomic.Bool

	mutex    sync.Mutex
	requests []string
}

func (w *wire) toConnector(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		if w.dropPushes.Load() {
			fmt.Fprint(response, "{}")
			return
		}
		next.ServeHTTP(response, r)
	})
}

func (w *wire) toHomeserver(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		w.mutex.Lock()
		w.requests = append(w.requests, r.URL.Path+" "+r.URL.Query().Get("user_id"))
		w.mutex.Unlock()
		switch {
		case strings.HasSuffix(r.URL.Path, "/login"):
			http.Error(response, `{"errcode":"M_UNRECOGNIZED"}`, http.StatusNotFound)
		case w.failState.Load() && strings.Contains(r.URL.Path, "/state"):
			http.Error(response, `{"errcode":"M_UNKNOWN"}`, http.StatusInternalServerError)
		default:
			next.ServeHTTP(response, r)
		}
	})
}

func (w *wire) count(pathPart, user string) (count int) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, request := range w.requests {
		if strings.Contains(request, pathPart) && strings.HasSuffix(request, " "+user) {
			count++
		}
	}
	return count
}

// The cases take turns on one site, since a homeserver is slow to start.
func TestWithoutLogin(t *testing.T) {
	t.Parallel()
	w := &wire{}
	site := worldtest.NewSite(t, worldtest.Options{
		ToConnector: w.toConnector, ToHomeserver: w.toHomeserver,
		Env: map[string]string{"MATRIX_CONNECTOR_SCAN_INTERVAL": "1s"},
	})
	for name, run := range map[string]func(*testing.T, *worldtest.Site, *wire){
		"LostPushesAreFound":           lostPushesAreFound,
		"InvitesWhileDownAreJudged":    invitesWhileDownAreJudged,
		"KickOrBanStartsNoStorm":       kickOrBanStartsNoStorm,
		"DoubtfulRoomGetsNoPlainText":  doubtfulRoomGetsNoPlainText,
		"HiddenHistoryIsNotCaughtUpOn": hiddenHistoryIsNotCaughtUpOn,
	} {
		t.Run(name, func(t *testing.T) {
			defer w.dropPushes.Store(false)
			defer w.failState.Store(false)
			run(t, site, w)
		})
	}
}

func lostPushesAreFound(t *testing.T, site *worldtest.Site, w *wire) {
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	chat.Deliver(t, "pushed")
	w.dropPushes.Store(true)
	chat.Deliver(t, "lost")
	w.dropPushes.Store(false)
	wantTexts(t, take(t, chat), "pushed", "lost")
}

func invitesWhileDownAreJudged(t *testing.T, site *worldtest.Site, w *wire) {
	alice, stranger := site.NewPerson(t, "alice"), site.NewPerson(t, "stranger")
	helper := site.NewAgent(t, "helper", acceptingInvitesFrom(alice))
	w.dropPushes.Store(true)
	site.Kill()
	unwanted := directChat(t, stranger, helper)
	stranger.Say(t, unwanted, "from a stranger")
	room := directChat(t, alice, helper)
	alice.Say(t, room, "between the invite and the join")
	site.Start(t)

	helper.WaitForText(t, "between the invite and the join")
	wantTexts(t, take(t, &worldtest.Chat{Person: alice, Room: room, Agent: helper}), "between the invite and the join")
	if got := stranger.Membership(t, unwanted, helper.UserID); got == "join" || len(helper.ListRooms(t)) != 1 {
		t.Errorf("the stranger's invite led to %q and the rooms %v", got, helper.ListRooms(t))
	}
}

func hiddenHistoryIsNotCaughtUpOn(t *testing.T, site *worldtest.Site, _ *wire) {
	alice := site.NewPerson(t, "alice")
	helper := site.NewAgent(t, "helper", acceptingInvitesFrom(alice))
	site.Kill()
	room := alice.CreateRoomWith(t, &mautrix.ReqCreateRoom{Preset: "private_chat", InitialState: []*mxevent.Event{{
		Type: mxevent.StateHistoryVisibility, StateKey: new(""), Content: mxevent.Content{Raw: object{"history_visibility": "joined"}},
	}}})
	alice.Invite(t, room, helper.UserID)
	alice.Say(t, room, "for members only", helper.UserID)
	site.Start(t)
	helper.WaitJoined(t, room)
	wantTexts(t, take(t, &worldtest.Chat{Person: alice, Room: room, Agent: helper}))
}

func kickOrBanStartsNoStorm(t *testing.T, site *worldtest.Site, w *wire) {
	chat, bystander := site.NewChat(t, v1alpha1.AgentSpec{}), site.NewChat(t, v1alpha1.AgentSpec{})
	room, user := id.RoomID(chat.Room), chat.Agent.UserID
	staysOut := func() {
		t.Helper()
		joins := w.count("/join/", user)
		chat.Agent.WaitCondition(t, v1alpha1.ConditionRoomsJoined, metav1.ConditionFalse)
		// Another agent's scans are the clock.
		scans := w.count("/messages", bystander.Agent.UserID)
		wait.For(t, "three scans", func() bool { return w.count("/messages", bystander.Agent.UserID) >= scans+3 })
		if more := w.count("/join/", user) - joins; more > 1 || chat.Person.Membership(t, chat.Room, user) == "join" {
			t.Fatalf("the agent tried %d joins, and is %s", more, chat.Person.Membership(t, chat.Room, user))
		}
	}
	chat.Person.Kick(t, chat.Room, user)
	staysOut()
	chat.Say(t, "behind its back")
	chat.Person.Invite(t, chat.Room, user)
	chat.Agent.WaitCondition(t, v1alpha1.ConditionRoomsJoined, metav1.ConditionTrue)
	wantTexts(t, take(t, chat))

	_, err := chat.Person.Client.BanUser(t.Context(), room, &mautrix.ReqBanUser{UserID: id.UserID(user)})
	check(t, err)
	staysOut()
}

func doubtfulRoomGetsNoPlainText(t *testing.T, site *worldtest.Site, w *wire) {
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	chat.Agent.Post(t, chat.Room, "plain")
	w.dropPushes.Store(true)
	w.failState.Store(true)
	_, err := chat.Person.Client.SendStateEvent(t.Context(), id.RoomID(chat.Room), mxevent.StateEncryption, "", object{"algorithm": "m.megolm.v1.aes-sha2"})
	check(t, err)

	sent, err := worldtest.Try[agent.SendResult](t.Context(), chat.Agent, roster.ToolSendMessage, agent.SendMessageArgs{Room: chat.Room, Text: "secret"})
	if err != nil || sent.Status != "queued" {
		t.Fatalf("while the state cannot be read, a send gave %+v, %v", sent, err)
	}
	w.failState.Store(false)
	if site.Homeserver.Kind == homeserver.Synapse {
		chat.Person.WaitForEvent(t, chat.Room, "ciphertext", func(e *mxevent.Event) bool { return e.Type.Type == "m.room.encrypted" })
	} else if failed := waitForKind(t, chat.Agent, event.SendFailed); failed.Failure.Code != "encryption_unavailable" {
		t.Errorf("Dendrite makes devices only by login, and the send failed with %+v", failed.Failure)
	}
	if answers := chat.Answers(t); len(answers) != 1 {
		t.Errorf("the room has the plain texts %q", answers)
	}
}
