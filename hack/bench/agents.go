package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/store"
	"github.com/matrix-connector/operator/controllers/children"
	"github.com/matrix-connector/operator/internal/world"
	"github.com/matrix-connector/operator/internal/world/homeserver"
)

const (
	// appliers is how many requests to the API server are open at a time.
	appliers = 16
	// readyTimeout is generous even for thousands of Agents on a busy machine.
	readyTimeout = 15 * time.Minute
)

func agentName(i int) string { return fmt.Sprintf("agent-%04d", i) }

// roomOf returns an id that compresses no better than a real one, which matters to the roster's size.
func roomOf(i int) string { return "!" + store.Digest(agentName(i))[:18] + ":" + homeserver.ServerName }

// newAgent returns an Agent with one room, and with limits that no benchmark reaches.
func newAgent(namespace string, i int, room string) *v1alpha1.Agent {
	return &v1alpha1.Agent{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: agentName(i)},
		Spec: v1alpha1.AgentSpec{
			ConnectorRef: v1alpha1.ConnectorReference{Name: "main"},
			DisplayName:  agentName(i),
			Rooms:        []v1alpha1.RoomGrant{{Room: room, Deliver: "All"}},
			Limits:       v1alpha1.Limits{SendsPerMinute: 60_000, Burst: 1000, Pending: math.MaxInt32},
		},
	}
}

// provision applies Agents, and returns the seconds until all were Ready.
func (s *site) provision(ctx context.Context, count int, room func(i int) string) (float64, error) {
	namespace := s.connector.Namespace
	return untilReady(ctx, s.World, namespace, count, func(ctx context.Context, i int) error {
		return s.Client.Create(ctx, newAgent(namespace, i, room(i)))
	})
}

// untilReady runs apply for each Agent, and returns the seconds until a watch has shown them all Ready.
func untilReady(ctx context.Context, w *world.World, namespace string, count int, apply func(context.Context, int) error) (float64, error) {
	watcher, err := client.NewWithWatch(w.Config, client.Options{Scheme: w.Client.Scheme()})
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	group.Go(func() error { return each(ctx, count, appliers, func(i int) error { return apply(ctx, i) }) })
	group.Go(func() error {
		// The API server ends a watch that falls behind. The next begins with the present state.
		for ready := map[string]bool{}; len(ready) < count; {
			if err := watchReady(ctx, watcher, namespace, ready, count); err != nil {
				return fmt.Errorf("%d of %d Agents are Ready: %w", len(ready), count, err)
			}
		}
		return nil
	})
	err = group.Wait()
	return time.Since(began).Seconds(), err
}

func watchReady(ctx context.Context, watcher client.WithWatch, namespace string, ready map[string]bool, count int) error {
	watch, err := watcher.Watch(ctx, &v1alpha1.AgentList{}, client.InNamespace(namespace), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	if err != nil {
		return err
	}
	defer watch.Stop()
	for change := range watch.ResultChan() {
		if agent, ok := change.Object.(*v1alpha1.Agent); ok && meta.IsStatusConditionTrue(agent.Status.Conditions, v1alpha1.ConditionReady) {
			if ready[agent.Name] = true; len(ready) == count {
				break
			}
		}
	}
	return nil
}

// callers returns a client for each of the first Agents.
func (s *site) callers(ctx context.Context, count int) ([]caller, error) {
	var secrets corev1.SecretList
	if err := s.Client.List(ctx, &secrets, client.InNamespace(s.connector.Namespace)); err != nil {
		return nil, err
	}
	tokens := map[string]string{}
	for _, secret := range secrets.Items {
		tokens[secret.Labels[children.AgentLabel]] = string(secret.Data[children.TokenKey])
	}
	callers := make([]caller, count)
	for i := range callers {
		callers[i] = caller{s.pod.MCPURL, tokens[agentName(i)]}
	}
	return callers, nil
}
