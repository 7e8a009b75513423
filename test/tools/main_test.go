// Package tools tests what an agent can do and is refused, as seen by the agent and by the people in its rooms.
package tools

import (
	"testing"

	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestMain(m *testing.M) { worldtest.Main(m) }
