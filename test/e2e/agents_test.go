//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/kind"
)

// tell mentions a user in a number of messages, and returns their event ids.
func (s *suite) tell(t *testing.T, userID string, count int) []string {
	t.Helper()
	var eventIDs []string
	for i := range count {
		eventIDs = append(eventIDs, s.Alice.Say(t, s.Room, fmt.Sprintf("Message %d of %s", i, t.Name()), userID))
	}
	return eventIDs
}

// expectAnswer has the person write to an agent that runs in a pod, and waits for its one reply.
func (s *suite) expectAnswer(t *testing.T, name string) {
	t.Helper()
	replies, err := s.Ask(t.Context(), s.awaitJoined(t, kind.Namespace, name), "Are you there?")
	must(t, err)
	if len(replies) != 1 {
		t.Errorf("%s answered %q", name, replies)
	}
}

func (s *suite) helperAnswers(t *testing.T) { s.expectAnswer(t, kind.Helper) }

func (s *suite) projectedAgentAnswers(t *testing.T) { s.expectAnswer(t, "projected") }

func (s *suite) namespaceIsAdmittedAndShutOut(t *testing.T) {
	const team = "team-a"
	awaitShutOut := func() {
		s.kubectl(t, "wait", "--namespace", team, "agent/reader", "--timeout=5m",
			`--for=jsonpath={.status.conditions[?(@.type=="Ready")].reason}=NamespaceNotAllowed`)
	}
	s.kubectl(t, "patch", "matrixconnector", kind.Connector, "--type=merge", "--patch",
		`{"spec": {"allowedAgents": [{"namespaces": {"from": "Same"}}, {"namespaces": {"from": "Selector", "selector": {"matchLabels": {"chat": "yes"}}}}]}}`)
	must(t, s.CreateNamespace(t.Context(), team))
	s.apply(t, team, "reader")
	awaitShutOut()

	s.kubectl(t, "label", "namespace", team, "chat=yes")
	guest := s.callerFor(t, team, "reader")
	guest.drain(t, s.tell(t, guest.userID, 1)...)

	s.kubectl(t, "label", "namespace", team, "chat-")
	awaitShutOut()
	guest.awaitRefusal(t)
	// The Agent of the same name at home still works, and got nothing that was meant for the guest.
	s.reader.awaitPending(t)
	s.kubectl(t, "delete", "namespace", team, "--wait=false")
}

func (s *suite) rotationFailsNoCall(t *testing.T) {
	token := func() string { return s.secret(t, kind.Namespace, "caller-matrix-token", "token") }
	awaitSteady := func(token string) {
		polls := 0
		eventually(t, "calls with the token", func(ctx context.Context) error {
			log, err := s.Kubectl(ctx, nil, "logs", "--namespace", kind.Namespace, "caller", "--limit-bytes=4096")
			if strings.Contains(string(log), "failed") {
				t.Fatalf("a call failed:\n%s", log)
			}
			if err != nil || strings.Contains(string(log), "steady: "+roster.Digest(token)) {
				return err
			}
			// A change to a pod makes the kubelet renew its volumes now, not within the next minute or two.
			if polls++; polls%5 == 1 {
				s.kubectl(t, "annotate", "--overwrite", "pod", "caller", fmt.Sprint("renew=", roster.Digest(token), polls))
			}
			return fmt.Errorf("the log is %q", log)
		})
	}

	s.apply(t, kind.Namespace, "caller")
	old := s.callerFor(t, kind.Namespace, "caller")
	s.apply(t, kind.Namespace, "caller-pod")
	awaitSteady(old.token)

	s.kubectl(t, "annotate", "agent", "caller", "matrixconnector.dev/rotate=1")
	eventually(t, "a new token", func(context.Context) error {
		if token() == old.token {
			return errors.New("it has not changed")
		}
		return nil
	})
	awaitSteady(token())
	s.kubectl(t, "delete", "pod", "caller")
	if err := verdict(t, old, roster.ToolNextEvent, agent.NextEventArgs{}); err != nil {
		t.Errorf("the old token does not work during the overlap: %v", err)
	}

	s.kubectl(t, "delete", "agent", "caller")
	old.awaitRefusal(t)
}
