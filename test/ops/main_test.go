// Package ops tests what happens when programs stop, objects vanish, tokens change and the homeserver misbehaves.
package ops

import (
	"testing"

	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestMain(m *testing.M) { worldtest.Main(m) }
