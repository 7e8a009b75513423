package ops

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

// callWithoutPause makes calls, each by the client that caller returns, until stop is called. Every one has to succeed.
func callWithoutPause(t *testing.T, caller func() *worldtest.Client) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var loop sync.WaitGroup
	loop.Go(func() {
		for ctx.Err() == nil {
			_, err := worldtest.Try[agent.ListRoomsResult](context.Background(), caller(), roster.ToolListRooms, agent.ListRoomsArgs{})
			if err != nil {
				t.Errorf("a call failed: %v", err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		loop.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func rotate(t *testing.T, a *worldtest.Agent) {
	t.Helper()
	old := a.Token
	a.Edit(t, func(resource *v1alpha1.Agent) {
		metav1.SetMetaDataAnnotation(&resource.ObjectMeta, "matrixconnector.dev/rotate", rand.Text())
	})
	wait.For(t, "a new token", func() bool {
		a.WaitReady(t)
		return a.Token != old
	})
}

func TestNoCallFailsAcrossARotation(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	helper := site.NewAgent(t, "helper", v1alpha1.AgentSpec{})
	resource, slow := helper.Resource.DeepCopy(), helper.Client
	// One caller never learns of the new token. The other uses whatever the Secret holds, at once.
	stopSlow := callWithoutPause(t, func() *worldtest.Client { return slow })
	stopEager := callWithoutPause(t, func() *worldtest.Client {
		token, err := site.World.AgentToken(context.Background(), resource)
		if err != nil {
			t.Error(err)
		}
		return &worldtest.Client{URL: site.Pod.MCPURL, Token: token}
	})

	rotate(t, helper)
	helper.ListRooms(t)
	slow.ListRooms(t)
	stopSlow()
	stopEager()
}

func TestPreviousTokenEndsWithTheOverlap(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	helper := site.NewAgent(t, "helper", v1alpha1.AgentSpec{Token: v1alpha1.Token{Overlap: &metav1.Duration{Duration: 2 * time.Second}}})
	previous := helper.Token
	rotate(t, helper)
	waitLockedOut(t, site, previous)
	helper.ListRooms(t)
}

func TestDeletingTheSecretReplacesALeakedToken(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	chat.Deliver(t, "pending")
	leaked := chat.Agent.Token
	var secret corev1.Secret
	site.Get(t, chat.Agent.Resource.Status.TokenSecret, &secret)
	if err := site.World.Client.Delete(t.Context(), &secret); err != nil {
		t.Fatal(err)
	}

	waitLockedOut(t, site, leaked)
	var token string
	wait.Until(t, "a new Secret", func() (err error) {
		token, err = site.World.AgentToken(t.Context(), chat.Agent.Resource)
		if err == nil && token == "" {
			err = errors.New("it has no token yet")
		}
		return err
	})
	// A first token is in its Secret before the connector has it, and Ready says when it does.
	client := site.NewClient(t, token)
	wait.Until(t, "the new token to be served", func() error {
		_, err := client.Raw(t.Context(), roster.ToolListRooms, nil)
		return err
	})
	worldtest.WantTexts(t, client.Pending(t), "pending")
}
