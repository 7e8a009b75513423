package ledger_test

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/controllers/ledger"
	"github.com/matrix-connector/operator/controllers/plan"
)

func TestAChangeWakesOnlyThoseItConcerns(t *testing.T) {
	var known ledger.Ledger
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	for _, waker := range []*ledger.Waker{&known.Agents, &known.Connectors} {
		if err := waker.Start(t.Context(), queue); err != nil {
			t.Fatal(err)
		}
	}
	main := types.NamespacedName{Namespace: "ns", Name: "main"}
	publish := func(a, b string) func() {
		return func() {
			known.Publish(main, ledger.Publication{Plan: plan.Plan{Standings: map[string]plan.Standing{"ns/a": {Revision: a}, "ns/b": {Revision: b}}}})
		}
	}
	observe := func(pod ledger.PodState, homeserver, b string) func() {
		return func() {
			known.Observe(main, ledger.Observation{Pod: pod, Report: roster.Report{
				Homeserver: roster.Homeserver{Reason: homeserver},
				Agents:     map[string]roster.AgentReport{"ns/a": {Revision: "1"}, "ns/b": {Revision: b}},
			}})
		}
	}
	for _, step := range []struct {
		name   string
		change func()
		want   []string
	}{
		{"the first plan", publish("1", "1"), []string{"a", "b"}},
		{"the first report", observe(ledger.Serving, "Connected", "1"), []string{"a", "b", "main"}},
		{"the same plan", publish("1", "1"), nil},
		{"one entry", publish("1", "2"), []string{"b"}},
		{"one agent's report", observe(ledger.Serving, "Connected", "2"), []string{"b"}},
		{"the homeserver", observe(ledger.Serving, "Unreachable", "2"), []string{"main"}},
		{"the pod", observe(ledger.Down, "Unreachable", "2"), []string{"a", "b", "main"}},
		{"forgetting", func() { known.Publish(main, ledger.Publication{}) }, []string{"a", "b"}},
	} {
		step.change()
		var woken []string
		for queue.Len() > 0 {
			request, _ := queue.Get()
			queue.Done(request)
			woken = append(woken, request.Name)
		}
		if slices.Sort(woken); !slices.Equal(woken, step.want) {
			t.Errorf("%s woke %v, want %v", step.name, woken, step.want)
		}
	}
}
