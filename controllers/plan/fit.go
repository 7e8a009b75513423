package plan

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/matrix-connector/operator/connector/roster"
)

const (
	// A Secret holds 1 MiB. New agents stop short of it, so that those inside can still change and rotate.
	incumbentLimit = 1000 << 10
	newcomerLimit  = 900 << 10
	// expansionLimit keeps a roster that compresses very well inside what a connector will decode.
	expansionLimit = 32
)

// fit encodes as many entries as a Secret holds, and returns the others. Those are agents that are new or
// have changed, the largest first, so that no agent is locked out by what another asks for.
func fit(settings roster.Settings, entries []roster.Agent, previous map[string]roster.Agent) (encoded []byte, excluded []roster.Agent, err error) {
	if encoded, err = encodeSorted(settings, entries); err != nil || size(encoded) <= newcomerLimit {
		return encoded, nil, err
	}
	var unchanged, changed, newcomers []roster.Agent
	for _, entry := range slices.SortedStableFunc(slices.Values(entries), func(a, b roster.Agent) int { return weight(a) - weight(b) }) {
		switch old, known := previous[entry.ID]; {
		case !known:
			newcomers = append(newcomers, entry)
		case old.Revision != entry.Revision:
			changed = append(changed, entry)
		default:
			unchanged = append(unchanged, entry)
		}
	}
	var kept []roster.Agent
	admit := func(queue []roster.Agent, limit int) {
		overflows := func(last int) bool {
			trial, err := encodeSorted(settings, slices.Concat(kept, queue[:last+1]))
			return err != nil || size(trial) > limit
		}
		n := len(queue)
		if n > 0 && overflows(n-1) {
			n = sort.Search(n-1, overflows)
		}
		kept, excluded = append(kept, queue[:n]...), append(excluded, queue[n:]...)
	}
	admit(append(unchanged, changed...), incumbentLimit)
	admit(newcomers, newcomerLimit)
	encoded, err = encodeSorted(settings, kept)
	return encoded, excluded, err
}

func encodeSorted(settings roster.Settings, entries []roster.Agent) ([]byte, error) {
	sorted := slices.SortedFunc(slices.Values(entries), func(a, b roster.Agent) int { return cmp.Compare(a.ID, b.ID) })
	return roster.Encode(roster.Roster{Settings: settings, Agents: sorted})
}

// size is what an encoded roster counts for against the limits. Gzip's last four bytes give its decoded length.
func size(encoded []byte) int {
	decoded := binary.LittleEndian.Uint32(encoded[len(encoded)-4:])
	return max(len(encoded), int(decoded/expansionLimit))
}

// weight is the length of the parts of an entry that can be long.
func weight(entry roster.Agent) int {
	total := 0
	for _, room := range entry.Rooms {
		total += len(room.Room)
	}
	for _, principal := range slices.Concat(entry.InvitesFrom, entry.Senders, entry.MayInvite) {
		total += len(principal)
	}
	return total
}
