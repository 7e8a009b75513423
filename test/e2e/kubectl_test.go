//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/matrix-connector/operator/internal/kind"
)

// kubectl runs in the connector's namespace, unless args name another.
func (s *suite) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := s.Kubectl(t.Context(), nil, append([]string{"--namespace", kind.Namespace}, args...)...)
	must(t, err)
	return string(output)
}

func (s *suite) apply(t *testing.T, namespace, testdata string) {
	t.Helper()
	s.kubectl(t, "apply", "--namespace", namespace, "-f", "test/e2e/testdata/"+testdata+".yaml")
}

// secret returns a key of a Secret, once the Secret is there.
func (s *suite) secret(t *testing.T, namespace, name, key string) string {
	t.Helper()
	var secret corev1.Secret
	eventually(t, "the Secret "+name, func(ctx context.Context) error {
		return s.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &secret)
	})
	if len(secret.Data[key]) == 0 {
		t.Fatalf("the Secret %s has no %s", name, key)
	}
	return string(secret.Data[key])
}

// connectorPod waits for a ready connector pod other than the old one, and for the MatrixConnector.
func (s *suite) connectorPod(t *testing.T, old types.UID) *corev1.Pod {
	t.Helper()
	var pod *corev1.Pod
	eventually(t, "a ready connector pod", func(ctx context.Context) (err error) {
		if pod, err = s.ReadyPod(ctx, kind.Namespace, connectorPods); err == nil && pod.UID == old {
			return fmt.Errorf("%s is still the old one", pod.Name)
		}
		return err
	})
	must(t, s.AwaitConnector(t.Context()))
	return pod
}

// lasting is what must survive a prune and an upgrade.
type lasting struct{ claim, registration, token string }

func (s *suite) lasting(t *testing.T) lasting {
	t.Helper()
	return lasting{
		claim:        s.kubectl(t, "get", "pvc", "main-data", "--output", "jsonpath={.metadata.uid}"),
		registration: s.secret(t, kind.Namespace, "main-registration", "registration.yaml"),
		token:        s.secret(t, kind.Namespace, "reader-matrix-token", "token"),
	}
}

func (s *suite) expectUnchanged(t *testing.T, before lasting) {
	t.Helper()
	if after := s.lasting(t); after != before {
		t.Errorf("same claim: %t, same registration: %t, same token: %t",
			after.claim == before.claim, after.registration == before.registration, after.token == before.token)
	}
}
