package kind

import (
	"context"
	"fmt"

	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"
)

// Ask has Alice mention a user in the room, and returns that user's replies once there is one.
func (i *Installation) Ask(ctx context.Context, userID, text string) ([]string, error) {
	room, user := id.RoomID(i.Room), id.UserID(userID)
	question, err := i.Alice.Client.SendMessageEvent(ctx, room, event.EventMessage,
		&event.MessageEventContent{MsgType: event.MsgText, Body: text, Mentions: &event.Mentions{UserIDs: []id.UserID{user}}})
	if err != nil {
		return nil, err
	}
	var replies []string
	err = Poll(ctx, func(ctx context.Context) error {
		page, err := i.Alice.Client.Messages(ctx, room, "", "", mautrix.DirectionBackward, nil, 20)
		if err != nil {
			return err
		}
		for _, e := range page.Chunk {
			if e.Sender != user || e.Content.ParseRaw(event.EventMessage) != nil {
				continue
			}
			if message := e.Content.AsMessage(); message.RelatesTo.GetReplyTo() == question.EventID {
				replies = append(replies, message.Body)
			}
		}
		if len(replies) == 0 {
			return fmt.Errorf("%s has not answered", user)
		}
		return nil
	})
	return replies, err
}
