package matrix

import (
	"context"
	"net/http"

	"github.com/tidwall/gjson"
	"maunium.net/go/mautrix"

	"github.com/matrix-connector/operator/connector/event"
)

// withdrawnReason tells a withdrawal from a deletion, also in rooms' older events, so it must not change.
// The mark could not: Dendrite drops it from a redaction.
const withdrawnReason = "Posted twice"

// Withdraw redacts one copy of an event in favour of another. It refuses if that other
// is withdrawn itself, which a restored store may have forgotten.
func (u User) Withdraw(ctx context.Context, roomID, copyID, keptID string, mark event.Mark) (eventID string, err error) {
	kept, err := u.rawEvent(ctx, roomID, keptID)
	// An event that the homeserver does not show yet is too new to have been withdrawn.
	if err != nil && !IsRefusal(err) {
		return "", err
	}
	if gjson.GetBytes(kept, "unsigned.redacted_because.content.reason").Str == withdrawnReason {
		return "", notFound("no other copy is left")
	}
	return u.redact(ctx, roomID, copyID, withdrawnReason, mark)
}

// redact never encrypts: a redaction holds none of the agent's text, and the homeserver must be able to read it.
func (u User) redact(ctx context.Context, roomID, target, reason string, mark event.Mark) (eventID string, err error) {
	var answer mautrix.RespSendEvent
	err = u.write(ctx, http.MethodPut, path{"v3", "rooms", roomID, "redact", target, mark.ID}, struct {
		marked
		Reason string `json:"reason,omitempty"`
	}{marked{mark}, reason}, &answer)
	return string(answer.EventID), err
}
