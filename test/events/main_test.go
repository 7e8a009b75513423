// Package events tests the way from a room to an agent: pushes, delivery rules, the outbox, leases and the stream.
package events

import (
	"testing"

	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestMain(m *testing.M) { worldtest.Main(m) }
