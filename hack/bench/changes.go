package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/wait"
)

const (
	revocationsEach = smallFleet
	// stillness is longer than any delay with which the operator or a connector gathers changes.
	stillness = 2500 * time.Millisecond
)

func (s *site) patch(ctx context.Context, i int, patch string) (*v1alpha1.Agent, error) {
	resource := &v1alpha1.Agent{ObjectMeta: metav1.ObjectMeta{Namespace: s.connector.Namespace, Name: agentName(i)}}
	return resource, s.Client.Patch(ctx, resource, client.RawPatch(types.MergePatchType, []byte(patch)))
}

// compareWrites counts every write that follows a change, less the change itself.
func (f *fleetRows) compareWrites(ctx context.Context, large, small *site) error {
	if !anyWanted(f.edit, f.rotation) {
		return nil
	}
	last, err := large.writesAtRest(ctx)
	if err != nil {
		return err
	}
	count := func(s *site, patch func(i int) string) func(int) (float64, error) {
		return func(i int) (float64, error) {
			resource, err := s.patch(ctx, i, patch(i))
			if err != nil {
				return 0, err
			}
			if err := s.WaitReady(ctx, resource); err != nil {
				return 0, err
			}
			before := last
			last, err = s.writesAtRest(ctx)
			return last - before - 1, err
		}
	}
	grant := func(i int) string {
		return fmt.Sprintf(`{"spec":{"rooms":[{"room":%q,"deliver":"All"},{"room":%q}]}}`, roomOf(i), roomOf(largeFleet+i))
	}
	rotate := func(int) string {
		return fmt.Sprintf(`{"metadata":{"annotations":{%q:"1"}}}`, v1alpha1.RotateAnnotation)
	}
	if err := compare(1, 1, count(large, grant), count(small, grant), f.edit); err != nil {
		return err
	}
	return compare(1, 1, count(large, rotate), count(small, rotate), f.rotation)
}

var write = regexp.MustCompile(`^apiserver_request_total\{.*verb="(POST|PUT|PATCH|APPLY|DELETE)"`)

// writesAtRest returns the API server's own count of writes, refused ones too, once that has stopped rising.
func (s *site) writesAtRest(ctx context.Context) (float64, error) {
	api, err := kubernetes.NewForConfig(s.Config)
	if err != nil {
		return 0, err
	}
	for last := -1.0; ; {
		page, err := api.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
		if err != nil {
			return 0, err
		}
		var writes float64
		for series, value := range samples(page) {
			// The API server renews a lease of its own.
			if write.MatchString(series) && !strings.Contains(series, `resource="leases"`) {
				writes += value
			}
		}
		if writes == last {
			return writes, nil
		}
		last = writes
		if err := pause(ctx, stillness); err != nil {
			return 0, err
		}
	}
}

// compareRevocations suspends one agent after another with no rest between, and then restores them all.
func (f *fleetRows) compareRevocations(ctx context.Context, large, small *site) error {
	if !f.revocation.wanted {
		return nil
	}
	var revoke [2]func(int) (float64, error)
	sites := []*site{large, small}
	for side, s := range sites {
		callers, err := s.callers(ctx, revocationsEach)
		if err != nil {
			return err
		}
		revoke[side] = func(i int) (float64, error) { return s.timeRevocation(ctx, i, callers[i]) }
	}
	if err := compare(2, revocationsEach/2, revoke[0], revoke[1], f.revocation); err != nil {
		return err
	}
	var suspended []*v1alpha1.Agent
	for _, s := range sites {
		for i := range revocationsEach {
			resource, err := s.patch(ctx, i, `{"spec":{"suspend":false}}`)
			if err != nil {
				return err
			}
			suspended = append(suspended, resource)
		}
	}
	return each(ctx, len(suspended), 1, func(i int) error { return large.WaitReady(ctx, suspended[i]) })
}

// timeRevocation returns the milliseconds from the start of the patch until a call is refused.
func (s *site) timeRevocation(ctx context.Context, i int, c caller) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, wait.Limit)
	defer cancel()
	try := func() error {
		_, err := call[agent.NextEventResult](ctx, c, roster.ToolNextEvent, agent.NextEventArgs{})
		return err
	}
	if err := try(); err != nil {
		return 0, err
	}
	return timed(func() error {
		_, err := s.patch(ctx, i, `{"spec":{"suspend":true}}`)
		for err == nil {
			err = errors.Join(pause(ctx, 10*time.Millisecond), try())
		}
		// The store refuses a moment before the HTTP checks do.
		if refused, ok := errors.AsType[*refusedError](err); ok && refused.status == http.StatusForbidden || strings.Contains(err.Error(), "tool_denied") {
			return nil
		}
		return err
	})
}
