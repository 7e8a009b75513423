package matrix

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"

	_ "modernc.org/sqlite" // the driver
)

// The key file holds mautrix's tables and these. A device that is not ready was restored, was removed
// on the homeserver, or was never finished. It is replaced. An audience is a digest of the devices that
// were given the key with which a user writes in a room.
const keyFileSchema = `
CREATE TABLE IF NOT EXISTS connector_device (
	user_id      TEXT PRIMARY KEY,
	device_id    TEXT NOT NULL,
	access_token TEXT NOT NULL,
	signing_keys TEXT NOT NULL,
	ready        INTEGER NOT NULL
) STRICT;
CREATE TABLE IF NOT EXISTS connector_audience (
	account_id TEXT NOT NULL,
	room_id    TEXT NOT NULL,
	digest     TEXT NOT NULL,
	PRIMARY KEY (account_id, room_id)
) STRICT`

func openKeyFile(ctx context.Context, name string) (*sql.DB, error) {
	// SQLite would make the file readable by everyone.
	if !exists(name) {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			return nil, fmt.Errorf("create the key file: %w", err)
		}
	}
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: name}).EscapedPath()+"?_txlock=immediate&_pragma=busy_timeout(30000)"+
		"&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)&_pragma=secure_delete(1)&_time_format=sqlite")
	if err != nil {
		return nil, fmt.Errorf("open the key file: %w", err)
	}
	if _, err := db.ExecContext(ctx, keyFileSchema); err != nil {
		return nil, errors.Join(fmt.Errorf("open the key file: %w", err), db.Close())
	}
	return db, nil
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return !errors.Is(err, fs.ErrNotExist)
}

// BackupKeys writes a consistent copy of the key file to a path that must not exist yet.
// If no agent has needed a device, there is no key file and it writes nothing.
func (c *Client) BackupKeys(ctx context.Context, path string) error {
	if !exists(c.config.KeyFile) {
		return nil
	}
	return inKeyFile(ctx, c.config.KeyFile, "VACUUM INTO ?", path)
}

// RetireDevices prepares a restored key file, if there is one, for use. A device that went back in time
// would reuse keys, so each is replaced at the next start. The keys of old messages are kept.
func RetireDevices(ctx context.Context, keyFile string) error {
	if !exists(keyFile) {
		return nil
	}
	return inKeyFile(ctx, keyFile, "UPDATE connector_device SET ready = 0")
}

func inKeyFile(ctx context.Context, name, statement string, args ...any) error {
	db, err := openKeyFile(ctx, name)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statement, args...)
	return errors.Join(err, db.Close())
}
