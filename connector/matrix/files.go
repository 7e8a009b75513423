package matrix

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"

	"github.com/tidwall/gjson"
	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/crypto/attachment"
	"maunium.net/go/mautrix/id"

	"github.com/matrix-connector/operator/connector/event"
)

// upload stores the event's file on the homeserver and points the content at it.
func (u User) upload(ctx context.Context, out *Outgoing, encrypted bool) error {
	request := mautrix.ReqUploadMedia{
		ContentBytes: append([]byte{}, out.File...),
		ContentType:  out.Content.Info.MIMEType,
		FileName:     out.Content.FileName,
	}
	var key *attachment.EncryptedFile
	if encrypted {
		if err := u.PrepareEncryption(ctx); err != nil {
			return err
		}
		key = attachment.NewEncryptedFile()
		key.EncryptInPlace(request.ContentBytes)
		request.ContentType, request.FileName = "application/octet-stream", ""
	}
	answer, err := u.api().UploadMedia(ctx, request)
	if err != nil {
		return plainError(err)
	}
	if !encrypted {
		out.Content.URL = answer.ContentURI.String()
		return nil
	}
	out.Content.File, err = json.Marshal(struct {
		*attachment.EncryptedFile
		URL string `json:"url"`
	}{key, answer.ContentURI.String()})
	return err
}

// Download returns the file of a message that the user can see, decrypted. The error is ErrNoFile if
// there is none, and ErrTooLarge if it has more than maxBytes.
func (u User) Download(ctx context.Context, roomID, eventID string, maxBytes int64) (event.Attachment, []byte, error) {
	raw, err := u.rawEvent(ctx, roomID, eventID)
	if err != nil {
		return event.Attachment{}, nil, err
	}
	wire := readEnvelope(gjson.ParseBytes(raw))
	if wire.eventType == encryptedType && !wire.isRedacted() {
		if wire, err = u.open(ctx, wire); err != nil {
			return event.Attachment{}, nil, err
		}
	}
	in, err := wire.plain()
	if err != nil || in.Attachment == nil {
		return event.Attachment{}, nil, ErrNoFile
	}
	if in.Kind == event.Edit {
		wire.content = wire.content.Get(newContentPath)
	}
	data, err := u.fetchMedia(ctx, fileURL(wire.content), maxBytes)
	if err != nil {
		return event.Attachment{}, nil, err
	}
	if file := wire.content.Get("file"); file.Get("url").Str != "" {
		var key attachment.EncryptedFile
		if json.Unmarshal([]byte(file.Raw), &key) != nil || key.DecryptInPlace(data) != nil {
			return event.Attachment{}, nil, fmt.Errorf("%w: its file does not match its key", ErrUndecryptable)
		}
	}
	in.Attachment.Size = int64(len(data))
	return *in.Attachment, data, nil
}

func (u User) fetchMedia(ctx context.Context, address string, maxBytes int64) ([]byte, error) {
	uri, err := id.ParseContentURI(address)
	if err != nil || !wholeMediaURI.MatchString(address) {
		return nil, fmt.Errorf("%w: its address is not an mxc:// URI", ErrNoFile)
	}
	response, err := u.api().Download(ctx, uri)
	if err != nil {
		return nil, plainError(err)
	}
	defer response.Body.Close()
	tooLarge := fmt.Errorf("%w: the file has more than %d bytes", ErrTooLarge, maxBytes)
	if response.ContentLength > maxBytes {
		return nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read the file: %w", err)
	}
	if int64(len(data)) > maxBytes {
		return nil, tooLarge
	}
	return data, nil
}

// wholeMediaURI keeps a sender's ".." out of the path of a request that carries the appservice's token.
var wholeMediaURI = regexp.MustCompile(`^mxc://` + serverNamePattern + `/[A-Za-z0-9_=-]+$`)
