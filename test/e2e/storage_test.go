//go:build e2e

package e2e

import (
	"testing"

	"github.com/matrix-connector/operator/internal/kind"
)

func (s *suite) deletingThePodLosesNothing(t *testing.T) {
	s.reader.drain(t, s.tell(t, s.reader.userID, 1)...)
	pending := s.tell(t, s.reader.userID, 3)
	s.reader.awaitPending(t, pending...)

	old := s.connectorPod(t, "")
	s.kubectl(t, "delete", "pod", old.Name, "--wait=false")
	meanwhile := s.tell(t, s.reader.userID, 2)
	s.connectorPod(t, old.UID)
	s.reader.drain(t, append(pending, meanwhile...)...)
}

func (s *suite) pruningLosesNothing(t *testing.T) {
	pending := s.tell(t, s.reader.userID, 2)
	s.reader.awaitPending(t, pending...)
	before, old := s.lasting(t), s.connectorPod(t, "")

	s.kubectl(t, "delete", "matrixconnector", kind.Connector)
	s.kubectl(t, "wait", "--for=delete", "pod/"+old.Name, "service/"+kind.Connector, "--timeout=5m")
	meanwhile := s.tell(t, s.reader.userID, 1)
	s.kubectl(t, "apply", "-k", "hack/kind")
	s.connectorPod(t, old.UID)

	s.expectUnchanged(t, before)
	s.reader.drain(t, append(pending, meanwhile...)...)
	s.expectAnswer(t, kind.Helper)
}

// backupRestoresALostVolume runs the commands of docs/backup.md.
func (s *suite) backupRestoresALostVolume(t *testing.T) {
	pending := s.tell(t, s.reader.userID, 2)
	s.reader.awaitPending(t, pending...)
	backup := s.kubectl(t, "exec", "deploy/main", "--", "matrix-connector", "backup")
	before, old := s.lasting(t), s.connectorPod(t, "")

	s.kubectl(t, "delete", "pvc", "main-data", "--wait=false")
	s.kubectl(t, "delete", "pod", old.Name, "--wait=false")
	empty := s.connectorPod(t, old.UID)
	if s.lasting(t).claim == before.claim {
		t.Fatal("the volume was not lost")
	}
	s.reader.awaitPending(t)

	_, err := s.Kubectl(t.Context(), []byte(backup), "--namespace", kind.Namespace, "exec", "-i", "deploy/main", "--", "matrix-connector", "restore")
	must(t, err)
	s.kubectl(t, "rollout", "restart", "deploy/main")
	s.connectorPod(t, empty.UID)
	s.reader.drain(t, pending...)
	s.expectAnswer(t, kind.Helper)
}
