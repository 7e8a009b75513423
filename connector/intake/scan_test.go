package intake_test

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/matrix-connector/operator/connector/event"
	"github.com/matrix-connector/operator/connector/matrix"
	"github.com/matrix-connector/operator/connector/roster"
)

func TestScanFindsEventSortedBehindItsPosition(t *testing.T) {
	r := newSilentRoom(t)
	chatter := r.chatter()
	r.scan()
	r.take(chatter...)
	r.sayAt("late", len(chatter), 0)
	r.scan()
	r.take("late")
}

func TestScanIsNotMisledByAnotherServersClock(t *testing.T) {
	for _, skew := range []time.Duration{time.Minute, 24 * time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			r := newSilentRoom(t)
			r.sayAt("from the future", 0, skew)
			r.scan()
			r.take("from the future")
			chatter := r.chatter()
			r.scan()
			r.take(chatter...)
		})
	}
}

func TestWhatWasSaidUnderAGrantArrivesWhenItComesBack(t *testing.T) {
	for _, meanwhile := range []roster.Access{roster.AccessNone, roster.AccessWrite} {
		t.Run(string(meanwhile), func(t *testing.T) {
			r := newSilentRoom(t)
			r.say("handled")
			r.scan()
			r.take("handled")
			for _, text := range []string{"first", "second"} {
				r.grant(roster.AccessReadWrite)
				r.say(text)
				r.grant(meanwhile)
				r.chatter()
				r.scan()
				r.take()
			}
			r.grant(roster.AccessReadWrite)
			r.say("third")
			r.scan()
			r.take("first", "second", "third")
		})
	}
}

func (r *silentRoom) review() {
	r.t.Helper()
	r.must(r.scanner.Review(r.t.Context(), seat))
}

func TestReviewFindsEventThatTurnsUpMinutesLate(t *testing.T) {
	r := newSilentRoomAgo(t, 6*time.Minute)
	r.ago.Store(int64(4 * time.Minute))
	behind := 0
	for range 8 {
		chatter := r.chatter()
		behind += len(chatter)
		r.scan()
		r.take(chatter...)
	}
	r.review()
	r.ago.Store(0)
	r.say("recent")
	r.scan()
	r.take("recent")

	r.sayAt("late", behind+1, -5*time.Minute)
	r.scan()
	r.take()
	r.review()
	r.take("late")
	r.review()
	r.take()
}

func TestReviewDeliversLateEventsOfAFormerGrantAndNoOthers(t *testing.T) {
	r := newSilentRoomAgo(t, 6*time.Minute)
	r.ago.Store(int64(4 * time.Minute))
	r.grant(roster.AccessNone)
	r.ago.Store(int64(2 * time.Minute))
	r.say("in the lapse")
	r.ago.Store(0)
	r.grant(roster.AccessReadWrite)
	r.say("since")
	r.scan()
	r.take("since")

	r.sayAt("late, from before any grant", 3, -7*time.Minute)
	r.sayAt("late, from the former grant", 2, -5*time.Minute)
	r.sayAt("late, from the lapse", 2, -3*time.Minute)
	r.review()
	r.take("late, from the former grant")
}

func TestReviewEndsOnceARoomHasBeenQuietForLong(t *testing.T) {
	r := newSilentRoomAgo(t, 20*time.Minute)
	r.say("long ago")
	r.scan()
	r.ago.Store(0)
	r.review()
	if review, err := r.Store.BeginReview(t.Context(), seat); review != nil || err != nil {
		t.Errorf("there is still %+v, %v", review, err)
	}
}

// membership returns an event about the agent, which is neither pushed nor in the history yet.
func (r *silentRoom) membership(membership string) string {
	tick()
	defer tick()
	return fmt.Sprintf(`{"event_id": "$%s", "room_id": %q, "sender": "@alice:example.org", "type": "m.room.member", "state_key": %q,
		"origin_server_ts": %d, "content": {"membership": %q}}`, rand.Text(), seat.Room, helperUser, r.now().UnixMilli(), membership)
}

func (r *silentRoom) show(events ...string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.history = append(r.history, events...)
}

func (r *silentRoom) push(events ...string) {
	r.t.Helper()
	for _, raw := range events {
		in, err := matrix.Parse([]byte(raw), "")
		r.must(err)
		r.must(r.Store.Ingest(r.t.Context(), []event.Incoming{in}))
	}
}

func TestScanWaitsForAHistoryThatLagsBehindAReturn(t *testing.T) {
	for name, learn := range map[string]func(r *silentRoom, join string){
		"that is pushed": func(r *silentRoom, join string) { r.push(join) },
		"that only the answer to the join tells of": func(r *silentRoom, _ string) {
			vantage, err := r.Store.Vantage(r.t.Context(), seat)
			r.must(err)
			r.must(r.Store.NoteMembership(r.t.Context(), seat.Agent, vantage.Grant, event.Joined))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newSilentRoom(t)
			kick := r.membership(event.Left)
			r.show(kick)
			r.push(kick)
			r.say("while it was out")
			join := r.membership(event.Joined)
			learn(r, join)
			if _, err := r.scanner.CatchUp(t.Context(), seat); err == nil {
				t.Error("the scan went by a history that ends after the kick")
			}
			r.show(join)
			r.say("once it was back")
			r.scan()
			r.take("once it was back")
		})
	}
}

func TestScanOpensARoomThatWasGrantedAgainAfterAKick(t *testing.T) {
	r := newSilentRoom(t)
	before := []string{r.membership(event.Left), r.membership(event.Invited), r.membership(event.Joined), r.membership(event.Left)}
	r.show(before...)
	r.push(before...)
	r.grant(roster.AccessNone)
	r.grant(roster.AccessReadWrite)
	join := r.membership(event.Joined)
	r.show(join)
	r.push(join)
	r.say("once it was back")
	r.scan()
	r.take("once it was back")
}
