package worldtest

import (
	"database/sql"
	"fmt"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/matrix-connector/operator/connector/store"
	"github.com/matrix-connector/operator/internal/world/wait"
)

// waitScanned waits until the connector has found where the agent's part of each joined room begins.
// An Agent can be Ready before a busy homeserver shows it the room. Until then pushes are left to scans,
// which deliver later, maybe out of order, and never what [Chat.Message] has made up.
func (a *Agent) waitScanned(t testing.TB) {
	t.Helper()
	file := url.URL{Scheme: "file", Path: filepath.Join(a.Site.Pod.DataDir, store.FileName), RawQuery: "mode=ro"}
	db, err := sql.Open("sqlite", file.String())
	must(t, err)
	defer db.Close()
	wait.Until(t, "the first scans of "+a.Name, func() error {
		var unscanned int
		err := db.QueryRowContext(t.Context(), `SELECT count(*) FROM grants JOIN agents ON agents.key = agent
			WHERE agents.id = ? AND access != 'None' AND membership = 'join' AND position = ''`, a.ID).Scan(&unscanned)
		if err == nil && unscanned > 0 {
			return fmt.Errorf("%d rooms have had none", unscanned)
		}
		return err
	})
}
