// Package protocol tests the endpoint from outside: revisions, HTTP checks, credentials, and isolation between agents.
package protocol

import (
	"testing"

	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestMain(m *testing.M) { worldtest.Main(m) }
