//go:build goolm

package matrix

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.mau.fi/util/dbutil"
	"maunium.net/go/mautrix/crypto"
)

const (
	// upkeepInterval is long because keys are fetched when a message needs them. Upkeep only replaces
	// one-time keys that were claimed for no message.
	upkeepInterval = time.Hour
	upkeepRetry    = time.Minute
)

// keyring holds the devices of all users, and the key file that they share.
type keyring struct {
	client *Client

	mu      sync.Mutex
	db      *dbutil.Database
	closed  bool
	devices map[string]*device
}

func newKeyring(client *Client) *keyring {
	return &keyring{client: client, devices: map[string]*device{}}
}

func (k *keyring) close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.closed = true
	if k.db == nil {
		return nil
	}
	return k.db.Close()
}

func (k *keyring) database(ctx context.Context) (*dbutil.Database, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.closed:
		return nil, errors.New("the key file is closed")
	case k.db != nil:
		return k.db, nil
	case k.client.config.KeyFile == "":
		return nil, fmt.Errorf("%w: there is no key file", ErrEncryptionUnavailable)
	}
	raw, err := openKeyFile(ctx, k.client.config.KeyFile)
	if err != nil {
		return nil, err
	}
	raw.SetMaxOpenConns(4)
	db, err := dbutil.NewWithDB(raw, "sqlite")
	if err == nil {
		err = crypto.NewSQLCryptoStore(db, dbutil.NoopLogger, "", "", pickleKey).DB.Upgrade(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("migrate the key file: %w", err), raw.Close())
	}
	k.db = db
	return db, nil
}

func (k *keyring) deviceOf(ctx context.Context, u User) (*device, error) {
	db, err := k.database(ctx)
	if err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.devices[u.id] == nil {
		k.devices[u.id] = &device{user: u, db: db, turn: make(chan struct{}, 1)}
	}
	return k.devices[u.id], nil
}

// lock runs work with the user's device to itself, whether or not that is loaded or even made.
func (k *keyring) lock(ctx context.Context, u User, work func(*device) error) error {
	d, err := k.deviceOf(ctx, u)
	if err != nil {
		return err
	}
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	err = plainError(work(d))
	if d.isGone(err) {
		d.unload()
		d.record.ready = false
		// The cause is not wrapped, as it would pass for a refusal or for a wrong appservice token.
		return errors.Join(errors.New("the homeserver has removed the device, which will be replaced"), d.save(ctx))
	}
	return err
}

// use runs work with the user's device, which is made first if need be.
func (k *keyring) use(ctx context.Context, u User, work func(*device) error) error {
	return k.lock(ctx, u, func(d *device) error {
		if err := d.open(ctx); err != nil {
			return err
		}
		return work(d)
	})
}

// prepare does not load a device that is known to be ready, or no idle one would ever leave memory.
func (k *keyring) prepare(ctx context.Context, u User) error {
	return k.lock(ctx, u, func(d *device) error {
		if d.record.ready {
			return nil
		}
		return d.open(ctx)
	})
}

func (k *keyring) forget(ctx context.Context, u User) error {
	if !exists(k.client.config.KeyFile) {
		return nil
	}
	return k.lock(ctx, u, func(d *device) error { return d.erase(ctx) })
}

func (k *keyring) run(ctx context.Context) error {
	for {
		wait := upkeepInterval
		if err := k.upkeep(ctx); err != nil && ctx.Err() == nil {
			k.client.config.Log.Warn("could not look after the agents' devices", "error", err)
			wait = upkeepRetry
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

// upkeep replaces the devices that need it, lets the others fetch their keys, and frees their memory.
func (k *keyring) upkeep(ctx context.Context) error {
	if !exists(k.client.config.KeyFile) {
		return nil
	}
	db, err := k.database(ctx)
	if err != nil {
		return err
	}
	rows, err := db.Query(ctx, "SELECT user_id FROM connector_device ORDER BY ready")
	users, err := dbutil.NewRowIterWithError(rows, dbutil.ScanSingleColumn[string], err).AsList()
	if err != nil {
		return fmt.Errorf("list the devices: %w", err)
	}
	var failure error
	for _, userID := range users {
		err := k.lock(ctx, k.client.As(userID), func(d *device) error {
			// Another device's failure must not make this one ask again every minute.
			if time.Since(d.lastFetch) < upkeepInterval/2 {
				return nil
			}
			defer d.unload()
			if err := d.readRecord(ctx); err != nil || d.record.deviceID == "" {
				return err // without an id, it was erased a moment ago
			}
			if err := d.open(ctx); err != nil {
				return err
			}
			return d.fetchKeys(ctx)
		})
		if err != nil {
			failure = fmt.Errorf("%s: %w", userID, err)
		}
	}
	return failure
}
