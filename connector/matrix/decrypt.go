//go:build goolm

package matrix

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/crypto"
	mxevent "maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"
	"modernc.org/sqlite"
)

const (
	// missPause keeps a page of events whose keys never came from costing a request each.
	missPause = 500 * time.Millisecond
	// fewOneTimeKeys is when the homeserver's stock is filled up to 50 again.
	fewOneTimeKeys = 40
)

func (k *keyring) decrypt(ctx context.Context, u User, wire envelope) (eventType string, inner []byte, err error) {
	encrypted := &mxevent.EncryptedEventContent{
		Algorithm:        id.Algorithm(wire.content.Get("algorithm").Str),
		SessionID:        id.SessionID(wire.content.Get("session_id").Str),
		MegolmCiphertext: []byte(wire.content.Get("ciphertext").Str),
	}
	if encrypted.Algorithm != id.AlgorithmMegolmV1 || encrypted.SessionID == "" {
		return "", nil, fmt.Errorf("%w: it is not a Megolm event", ErrUndecryptable)
	}
	err = k.use(ctx, u, func(d *device) error {
		session, err := d.roomKey(ctx, id.RoomID(wire.roomID), encrypted.SessionID)
		if err != nil {
			return err
		}
		// Otherwise a member, or the homeserver, could pass one user's words off as another's.
		if string(session.SourceUser) != wire.sender {
			return fmt.Errorf("%w: its key came from someone other than its sender", ErrUndecryptable)
		}
		opened, err := d.machine.DecryptMegolmEvent(ctx, &mxevent.Event{
			ID:        id.EventID(wire.eventID),
			RoomID:    id.RoomID(wire.roomID),
			Sender:    id.UserID(wire.sender),
			Timestamp: wire.timestamp,
			Type:      mxevent.EventEncrypted,
			Content:   mxevent.Content{Parsed: encrypted},
		})
		if err != nil {
			return decryptionFailure(ctx, err)
		}
		eventType, inner = opened.Type.Type, opened.Content.VeryRaw
		return nil
	})
	return eventType, inner, err
}

// decryptionFailure tells the event's faults from the disk's. It drops mautrix's text, which can quote
// what was decrypted.
func decryptionFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if cause, ok := errors.AsType[*sqlite.Error](err); ok {
		return fmt.Errorf("use the key file: %w", cause)
	}
	if errors.Is(err, crypto.ErrDuplicateMessageIndex) {
		return fmt.Errorf("%w: it is a copy of an earlier event", ErrUndecryptable)
	}
	return fmt.Errorf("%w: it is damaged, or older than the key that the device was given", ErrUndecryptable)
}

// roomKey returns a Megolm session, for which it looks in the device's inbox if it must.
func (d *device) roomKey(ctx context.Context, roomID id.RoomID, sessionID id.SessionID) (*crypto.InboundGroupSession, error) {
	session, err := d.store.GetGroupSession(ctx, roomID, sessionID)
	if session == nil && time.Since(d.lastMiss) > missPause {
		if err := d.fetchKeys(ctx); err != nil {
			return nil, err
		}
		if session, err = d.store.GetGroupSession(ctx, roomID, sessionID); session == nil {
			d.lastMiss = time.Now()
		}
	}
	switch {
	case errors.Is(err, crypto.ErrGroupSessionWithheld):
		return nil, fmt.Errorf("%w: the sender withheld its key", ErrUndecryptable)
	case err != nil:
		return nil, fmt.Errorf("read a room key: %w", err)
	case session == nil:
		return nil, ErrKeysMissing
	}
	return session, nil
}

// fetchKeys takes in what was sent to the device, and replaces the one-time keys that this used up.
func (d *device) fetchKeys(ctx context.Context) error {
	inbox, err := d.readInbox(ctx)
	if err != nil {
		return err
	}
	d.lastFetch = time.Now()
	for senderKey, sender := range inbox.wedged {
		d.machine.UnwedgeDevice(ctx, sender, senderKey)
	}
	if inbox.oneTimeKeys < fewOneTimeKeys {
		// The keys that have arrived are of use even if this fails, and the next fetch tries again.
		if err := plainError(d.machine.ShareKeys(ctx, -1)); err != nil {
			d.user.client.config.Log.Warn("could not publish one-time keys", "user", d.user.id, "error", err)
		}
	}
	return nil
}

// inbox is what is left to do after reading a device's messages.
type inbox struct {
	oneTimeKeys int
	// wedged are the devices whose Olm session with this one is broken.
	wedged map[id.SenderKey]id.UserID
}

// readInbox reads to-device messages until there are no more. The homeserver deletes a batch once the
// next is asked for, so each is committed first, as a whole: an Olm message can be opened only once.
func (d *device) readInbox(ctx context.Context) (inbox, error) {
	result := inbox{wedged: map[id.SenderKey]id.UserID{}}
	d.machine.NeedsUnwedgeCallback = func(_ context.Context, sender id.UserID, key id.SenderKey) { result.wedged[key] = sender }
	for {
		var answer struct {
			Next     string `json:"next_batch"`
			ToDevice struct {
				Events []json.RawMessage `json:"events"`
			} `json:"to_device"`
			Counts mautrix.OTKCount `json:"device_one_time_keys_count"`
		}
		api, since, query := d.machine.Client, d.store.SyncToken, syncQuery(`"rooms":[],`)
		if since != "" {
			query["since"] = since
		}
		if _, err := api.MakeRequest(ctx, http.MethodGet, api.BuildURLWithQuery(path{"v3", "sync"}, query), nil, &answer); err != nil {
			return inbox{}, plainError(err)
		}
		err := d.db.DoTxn(context.WithoutCancel(ctx), nil, func(ctx context.Context) error {
			for _, raw := range answer.ToDevice.Events {
				d.takeIn(ctx, raw)
			}
			d.machine.MarkOlmHashSavePoint(ctx)
			return d.store.PutNextBatch(ctx, answer.Next)
		})
		if err != nil {
			d.unload() // what is in memory is now ahead of the file
			return inbox{}, fmt.Errorf("store room keys: %w", err)
		}
		if len(answer.ToDevice.Events) == 0 || answer.Next == since {
			result.oneTimeKeys = answer.Counts.SignedCurve25519
			return result, nil
		}
	}
}

// takeIn handles keys and refusals of keys. Requests for keys, secrets or verification get no answer.
func (d *device) takeIn(ctx context.Context, raw json.RawMessage) {
	// Anyone can write to a device. A message that crashed the parser would come again after each restart.
	defer func() {
		if recover() != nil {
			d.user.client.config.Log.Error("dropped a to-device message that the library could not take", "user", d.user.id)
		}
	}()
	var message mxevent.Event
	if json.Unmarshal(raw, &message) != nil {
		return
	}
	message.Type.Class = mxevent.ToDeviceEventType
	wanted := message.Type == mxevent.ToDeviceEncrypted || message.Type == mxevent.ToDeviceRoomKeyWithheld
	if wanted && message.Content.ParseRaw(message.Type) == nil {
		d.machine.HandleToDeviceEvent(ctx, &message)
	}
}
