package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/matrix-connector/operator/connector/roster"
)

// Standing is what has been achieved for an agent at the homeserver. It is stored, so that
// a restart neither repeats the work nor makes a Ready agent flicker.
type Standing struct {
	Registered  bool   `json:"registered,omitempty"`
	DisplayName string `json:"displayName,omitempty"`
	// Settled is the Wishes of the last policy whose rooms were all tried.
	Settled string           `json:"settled,omitempty"`
	Problem *roster.Problem  `json:"problem,omitempty"`
	Rooms   []roster.Problem `json:"rooms,omitempty"`
	// SavedGrants is a digest of the grants in the user's account data.
	SavedGrants string `json:"savedGrants,omitempty"`
}

// Wishes returns a digest of the part of a policy that needs the homeserver.
func Wishes(agent *roster.Agent) string {
	parts := []string{agent.UserID, agent.DisplayName}
	for _, entry := range agent.Rooms {
		parts = append(parts, entry.Room, string(entry.Access))
	}
	return Digest(parts...)
}

// Situation is all that the store knows of one agent's rooms.
type Situation struct {
	Agent    *roster.Agent
	Standing Standing
	Rooms    []Room
	// Aliases maps the listed aliases to their last resolution.
	Aliases map[string]string
	// Expired is true for an agent that left the roster before Horizon.
	Expired bool
	// Horizon is the start of the retention time.
	Horizon time.Time
}

// Situation returns an agent's situation, or ErrUnknownAgent.
func (s *Store) Situation(ctx context.Context, agentID string) (Situation, error) {
	var situation Situation
	err := withAccount(ctx, s.read, agentID, func(t *tx, a *account) error {
		settings, err := t.settings()
		if err != nil {
			return err
		}
		var standing []byte
		var removedAt int64
		if err := t.row(`SELECT standing, removed_at FROM agents WHERE key = ?`, a.key).scan(&standing, &removedAt); err != nil {
			return err
		}
		horizon := t.time.Add(-settings.Retention)
		situation = Situation{
			Agent: a.Agent, Aliases: map[string]string{}, Horizon: horizon,
			Expired: removedAt > 0 && removedAt < horizon.UnixMilli(),
		}
		if situation.Rooms, err = t.rooms(a); err != nil {
			return err
		}
		aliases, err := collect(t.conn, func(pair *[2]string) []any { return []any{&pair[0], &pair[1]} },
			`SELECT alias, room FROM aliases WHERE agent = ? AND NOT former`, a.key)
		if err != nil {
			return err
		}
		for _, pair := range aliases {
			situation.Aliases[pair[0]] = pair[1]
		}
		return json.Unmarshal(standing, &situation.Standing)
	})
	return situation, err
}

// SetStanding records an agent's standing.
func (s *Store) SetStanding(ctx context.Context, agentID string, standing Standing) error {
	document, err := json.Marshal(standing)
	if err != nil {
		return err
	}
	return s.write(ctx, func(t *tx) error {
		t.signal(StandingChanged, agentID, "")
		return t.exec(`UPDATE agents SET standing = ? WHERE id = ?`, string(document), agentID)
	})
}

// Standings returns every agent's standing, by id.
func (s *Store) Standings(ctx context.Context) (map[string]Standing, error) {
	rows, err := within(ctx, s.read, func(t *tx) ([][2]string, error) {
		return collect(t.conn, func(pair *[2]string) []any { return []any{&pair[0], &pair[1]} }, `SELECT id, standing FROM agents`)
	})
	if err != nil {
		return nil, err
	}
	standings := make(map[string]Standing, len(rows))
	for _, pair := range rows {
		var standing Standing
		if err := json.Unmarshal([]byte(pair[1]), &standing); err != nil {
			return nil, err
		}
		standings[pair[0]] = standing
	}
	return standings, nil
}
