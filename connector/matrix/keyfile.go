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

// The key file holds mautrix's tables and this one.
const keyFileSchema = `CREATE TABLE IF NOT EXISTS connector_device (
	user_id      TEXT PRIMARY KEY,
	device_id    TEXT NOT NULL,
	access_token TEXT NOT NULL DEFAULT '',
	published    INTEGER NOT NULL DEFAULT 0,
	retired      INTEGER NOT NULL DEFAULT 0,
	signing_keys BLOB
) STRICT`

func openKeyFile(ctx context.Context, name string) (*sql.DB, error) {
	// SQLite would make the file readable by everyone.
	if !exists(name) {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			return nil, fmt.Errorf("create the key file: %w", err)
		}
	}
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: name}).EscapedPath()+"?_txlock=immediate&_pragma=busy_timeout(30000)"+
		"&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)&_pragma=secure_delete(1)")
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
// would reuse keys, so each is replaced when it is next needed. The keys of old messages are kept.
func RetireDevices(ctx context.Context, keyFile string) error {
	if !exists(keyFile) {
		return nil
	}
	return inKeyFile(ctx, keyFile, "UPDATE connector_device SET retired = 1")
}

func inKeyFile(ctx context.Context, name, statement string, args ...any) error {
	db, err := openKeyFile(ctx, name)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statement, args...)
	return errors.Join(err, db.Close())
}
