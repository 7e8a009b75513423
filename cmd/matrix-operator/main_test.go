package main

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/matrix-connector/operator/internal/version"
)

func parse(args ...string) (parsed settings, err error) {
	command := newCommand(func(_ context.Context, s settings) error {
		parsed = s
		return nil
	})
	command.SetArgs(append([]string{}, args...))
	command.SetErr(io.Discard)
	err = command.Execute()
	return parsed, err
}

func TestByDefaultItLeadsAllNamespacesWithTheConnectorOfItsVersion(t *testing.T) {
	s, err := parse()
	if err != nil || !s.manager.LeaderElection || len(s.operator.Namespaces) > 0 || !strings.HasSuffix(s.operator.ConnectorImage, ":"+version.String()) {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestFlagsAreReadAsPeopleTypeThem(t *testing.T) {
	s, err := parse("--watch-namespaces= team-a, team-b,", "--log-level=DEBUG")
	if err != nil || !slices.Equal(s.operator.Namespaces, []string{"team-a", "team-b"}) || s.logLevel != slog.LevelDebug {
		t.Errorf("got %q, %v, %v", s.operator.Namespaces, s.logLevel, err)
	}
	if _, err := parse("--log-level=loud"); err == nil || !strings.Contains(err.Error(), "--log-level") {
		t.Errorf("got %v", err)
	}
}
