package matrix

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/matrix-connector/operator/connector/event"
)

var (
	userIDInText = regexp.MustCompile(`@[A-Za-z0-9._=/+-]+:` + serverNamePattern)
	pill         = regexp.MustCompile(`(?i)href\s*=\s*["']?(?:https://matrix\.to/#/(?:@|%40)|matrix:u/)([^"'?\s>]+)`)
	// quotedReply is how clients before Matrix 1.13 start a reply: the sender's id, then the quote.
	quotedReply = regexp.MustCompile(`^> (?:\* )?<@[^>\n]+>.*(?:\n>.*)*(?:\r?\n){0,2}`)
)

func readMessage(content gjson.Result, in *event.Incoming) error {
	relation := content.Get(relationPath)
	in.Kind = event.Message
	mentions := content.Get(`m\.mentions`)
	if readRelation(relation, in) == editRelation {
		in.Kind, content = event.Edit, content.Get(newContentPath)
		// The outer list has only those whom the edit adds.
		if all := content.Get(`m\.mentions`); all.Exists() {
			mentions = all
		}
	} else {
		in.Target = ""
	}
	body := content.Get("body")
	if body.Type != gjson.String {
		return errors.New("the message has no text")
	}
	in.Text = body.Str
	if relation.Get(`m\.in_reply_to`).Exists() {
		in.Text = in.Text[len(quotedReply.FindString(in.Text)):]
	}
	switch content.Get("msgtype").Str {
	case "m.notice":
		in.Notice = true
	case "m.key.verification.request":
		in.Kind, in.Text = event.Other, ""
		return nil
	case "m.file", "m.image", "m.audio", "m.video", "": // a sticker has no msgtype
		readAttachment(content, in)
	}
	if mentions.Exists() {
		in.Mentions = listedMentions(mentions)
	} else {
		in.Mentions = writtenMentions(in.Text, content.Get("formatted_body").Str)
	}
	return nil
}

// readAttachment leaves the caption as the text. The body is one only if a different file name is given.
func readAttachment(content gjson.Result, in *event.Incoming) {
	if fileURL(content) == "" {
		return
	}
	name := content.Get("filename").Str
	if name == "" || name == in.Text {
		name, in.Text = in.Text, ""
	}
	info := content.Get("info")
	in.Attachment = &event.Attachment{
		Name:     name,
		MIMEType: info.Get("mimetype").Str,
		Size:     min(max(info.Get("size").Int(), 0), 1<<53-1),
	}
}

func fileURL(content gjson.Result) string {
	if encrypted := content.Get("file.url").Str; encrypted != "" {
		return encrypted
	}
	return content.Get("url").Str
}

func listedMentions(mentions gjson.Result) []string {
	var users []string
	for _, user := range mentions.Get("user_ids").Array() {
		if isID(user.Str, "@") {
			users = append(users, user.Str)
		}
	}
	return distinct(users)
}

// writtenMentions finds the user ids and pills of a client that does not send m.mentions.
func writtenMentions(text, html string) []string {
	var users []string
	if strings.Contains(text, "@") {
		users = userIDInText.FindAllString(text, -1)
	}
	const endOfQuote = "</mx-reply>"
	if at := strings.LastIndex(html, endOfQuote); at >= 0 {
		html = html[at+len(endOfQuote):]
	}
	for _, match := range pill.FindAllStringSubmatch(html, -1) {
		if user, err := url.PathUnescape("@" + match[1]); err == nil && ValidUserID(user) {
			users = append(users, user)
		}
	}
	return distinct(users)
}

func distinct(users []string) []string {
	slices.Sort(users)
	return slices.Compact(users)
}
