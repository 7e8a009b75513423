package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/matrix-connector/operator/internal/world/homeserver"
	"github.com/matrix-connector/operator/internal/world/wait"
)

// chat is the smallest Matrix client: one person in one room.
type chat struct {
	person *homeserver.Person
	room   id.RoomID
	agent  id.UserID
	since  string
}

// ask sends a message, and shows the room until the agent has answered.
func (c *chat) ask(ctx context.Context, text string) error {
	ctx, cancel := context.WithTimeout(ctx, wait.Limit)
	defer cancel()
	if err := c.say(ctx, text); err != nil {
		return err
	}
	for {
		answered, err := c.showNews(ctx)
		if err != nil {
			return fmt.Errorf("wait for the agent's answer: %w", err)
		}
		if answered {
			return nil
		}
	}
}

// converse shows the room and sends each line of input, if there is any. It ends with the
// context, and unless keep is set, with the input.
func (c *chat) converse(ctx context.Context, input io.Reader, keep bool) error {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	if input != nil {
		go func() {
			c.sayLines(ctx, input)
			if !keep {
				leave()
			}
		}()
	}
	for ctx.Err() == nil {
		if _, err := c.showNews(ctx); err != nil && ctx.Err() == nil {
			fmt.Println("The room cannot be read:", err)
			time.Sleep(time.Second)
		}
	}
	return nil
}

func (c *chat) sayLines(ctx context.Context, input io.Reader) {
	for lines := bufio.NewScanner(input); lines.Scan(); {
		if text := strings.TrimSpace(lines.Text()); text != "" {
			if err := c.say(ctx, text); err != nil {
				fmt.Println("Not sent:", err)
			}
		}
	}
}

// say mentions the agent, since by default that is what wakes it.
func (c *chat) say(ctx context.Context, text string) error {
	content := event.MessageEventContent{MsgType: event.MsgText, Body: text, Mentions: &event.Mentions{UserIDs: []id.UserID{c.agent}}}
	_, err := c.person.Client.SendMessageEvent(ctx, c.room, event.EventMessage, content)
	return err
}

// showNews waits for news, prints the room's messages among them, and reports whether one was the agent's.
func (c *chat) showNews(ctx context.Context) (fromAgent bool, err error) {
	news, err := c.person.Client.SyncRequest(ctx, 30_000, c.since, "", false, event.PresenceOffline)
	if err != nil {
		return false, err
	}
	c.since = news.NextBatch
	room, ok := news.Rooms.Join[c.room]
	if !ok {
		return false, nil
	}
	for _, e := range room.Timeline.Events {
		if body, ok := e.Content.Raw["body"].(string); ok {
			fmt.Printf("         <%s> %s\n", e.Sender, printable(body))
			fromAgent = fromAgent || e.Sender == c.agent
		}
	}
	return fromAgent, nil
}

// printable keeps a message from steering the terminal or posing as another line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, text)
}
