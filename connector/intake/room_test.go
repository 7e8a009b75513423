package intake_test

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/agent/agenttest"
	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/intake"
	"github.com/matrix-connector/operator/connector/matrix"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/connector/store"
)

const helperUser = "@_agent_helper:example.org"

var seat = store.Seat{Agent: "test/helper", Room: agenttest.Room}

// silentRoom is an agent's room on a homeserver that never pushes and knows no transaction ids.
// Its history can be put in orders that only federation gives a real one.
type silentRoom struct {
	agenttest.Fixture
	t       *testing.T
	client  *matrix.Client
	scanner *intake.Scanner

	// ago sets back the clock of the store and of the room.
	ago atomic.Int64

	mutex   sync.Mutex
	history []string
	// busyWith is a send of the agent's that shows only once the homeserver takes the next.
	busyWith atomic.Pointer[string]
	redacted atomic.Pointer[string]
}

func newSilentRoom(t *testing.T) *silentRoom { return newSilentRoomAgo(t, 0) }

func newSilentRoomAgo(t *testing.T, ago time.Duration) *silentRoom {
	t.Parallel()
	r := &silentRoom{t: t}
	r.ago.Store(int64(ago))
	r.Fixture = agenttest.NewWithClock(t, r.now)
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	var err error
	r.client, err = matrix.New(matrix.Config{URL: server.URL})
	r.must(err)
	r.scanner = intake.NewScanner(r.Store, r.client, time.Minute, slog.New(slog.DiscardHandler))
	r.say("before the grant")
	r.grant(roster.AccessReadWrite)
	r.must(r.Store.NoteMembership(t.Context(), seat.Agent, store.Grant{Room: seat.Room}, event.Joined))
	r.scan()
	return r
}

func (r *silentRoom) now() time.Time { return time.Now().Add(-time.Duration(r.ago.Load())) }

func (r *silentRoom) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *silentRoom) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	switch path := request.URL.Path; {
	case strings.Contains(path, "/send/"):
		if earlier := r.busyWith.Swap(nil); earlier != nil {
			r.add(helperUser, *earlier, 0, 0)
		}
		content, _ := io.ReadAll(request.Body)
		fmt.Fprintf(w, `{"event_id": %q}`, r.add(helperUser, string(content), 0, 0))
	case strings.Contains(path, "/redact/"):
		r.redacted.Store(&strings.Split(path, "/")[7])
		fmt.Fprint(w, `{"event_id": "$redaction"}`)
	case strings.HasSuffix(path, "/messages"):
		r.mutex.Lock()
		defer r.mutex.Unlock()
		from, _ := strconv.Atoi(cmp.Or(request.FormValue("from"), strconv.Itoa(len(r.history))))
		limit, _ := strconv.Atoi(request.FormValue("limit"))
		end := max(0, from-limit)
		page := slices.Clone(r.history[end:from])
		slices.Reverse(page)
		fmt.Fprintf(w, `{"chunk": [%s], "end": "%d"}`, strings.Join(page, ","), end)
	case strings.HasSuffix(path, "/joined_rooms"):
		fmt.Fprintf(w, `{"joined_rooms": [%q]}`, seat.Room)
	case strings.Contains(path, "/event/"):
		fmt.Fprintf(w, `{"room_id": %q}`, seat.Room)
	default:
		http.Error(w, `{"errcode": "M_NOT_FOUND"}`, http.StatusNotFound)
	}
}

// tick lets a millisecond pass, which is the grain of the store's and the room's clocks.
func tick() { time.Sleep(2 * time.Millisecond) }

// add sorts an event behind so many others, stamped by a clock that is off by skew.
func (r *silentRoom) add(sender, content string, behind int, skew time.Duration) string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	tick()
	defer tick()
	id := "$" + strconv.Itoa(len(r.history))
	r.history = slices.Insert(r.history, len(r.history)-behind, fmt.Sprintf(
		`{"event_id": %q, "sender": %q, "type": "m.room.message", "origin_server_ts": %d, "content": %s}`,
		id, sender, r.now().Add(skew).UnixMilli(), content))
	return id
}

func (r *silentRoom) sayAt(text string, behind int, skew time.Duration) string {
	return r.add("@alice:example.org", fmt.Sprintf(`{"msgtype": "m.text", "body": %q}`, text), behind, skew)
}

func (r *silentRoom) say(text string) string { return r.sayAt(text, 0, 0) }

// chatter fills more than the first page of a scan.
func (r *silentRoom) chatter() (texts []string) {
	for i := range 15 {
		texts = append(texts, fmt.Sprint("chatter ", i))
		r.say(texts[i])
	}
	return texts
}

func (r *silentRoom) grant(access roster.Access) {
	helper := agenttest.Agent("helper", roster.Everything)
	helper.Rooms[0].Access = access
	r.Serve(r.t, helper)
}

func (r *silentRoom) scan() {
	r.t.Helper()
	_, err := r.scanner.CatchUp(r.t.Context(), seat)
	r.must(err)
}

// take acknowledges all events, and fails unless they have these texts.
func (r *silentRoom) take(want ...string) {
	r.t.Helper()
	ctx := r.As(r.t.Context(), r.t, "helper")
	result, err := r.NextEvent(ctx, agent.NextEventArgs{Limit: 100})
	r.must(err)
	var got []string
	for _, e := range result.Events {
		got = append(got, e.Text)
		_, err := r.AckEvent(ctx, agent.AckEventArgs{Sequence: e.Sequence})
		r.must(err)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("the agent got %q, want %q", got, want)
	}
}
