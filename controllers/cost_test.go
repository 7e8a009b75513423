package controllers_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/roster"
)

// settledSite has a Ready connector and twenty Ready Agents.
func settledSite(t *testing.T) (*site, *v1alpha1.MatrixConnector, []client.Object) {
	s := newSite(t)
	connector := s.connector(`expose: {mcp: {hostname: mcp.example.org, ingress: {}}}`)
	s.ready(connector)
	s.bringSecret("brought", map[string]string{"token": firstToken})
	agents := []client.Object{s.agent("brings", `token: {existingSecret: brought}`)}
	for i := range 19 {
		agents = append(agents, s.agent(fmt.Sprint("agent-", i), `rooms: [{room: "#ops:example.org"}]`))
	}
	s.ready(agents...)
	return s, connector, agents
}

// writesBeyond returns the operator's writes but for events, the roster and the connector's status, and those with a word in their path.
// It first takes a change through all four loops, so that what they had to do before is done.
func (s *site) writesBeyond(connector *v1alpha1.MatrixConnector, word string) []string {
	s.t.Helper()
	s.patch(connector, `spec: {mcp: {allowedHosts: [marker.example.org]}}`)
	s.ready(connector, s.agent("marker", ""))
	return slices.DeleteFunc(s.traffic.takeWrites(), func(path string) bool {
		return slices.Contains([]string{"secrets/main-roster", "matrixconnectors/main/status"}, path) ||
			strings.HasPrefix(path, "events") || strings.Contains(path, "marker") || strings.Contains(path, word)
	})
}

func TestRestartedOperatorRewritesNothing(t *testing.T) {
	t.Parallel()
	s, connector, _ := settledSite(t)
	generation := get[appsv1.Deployment](s, "main").Generation
	s.stopOperator()
	s.traffic.takeWrites()
	s.startOperator()
	if writes := s.writesBeyond(connector, "marker"); len(writes) > 0 {
		t.Errorf("it wrote %v", writes)
	}
	if get[appsv1.Deployment](s, "main").Generation != generation {
		t.Error("the pod was restarted")
	}
}

func TestPodRestartWritesToNoAgentAndReadiesNone(t *testing.T) {
	t.Parallel()
	s, connector, agents := settledSite(t)
	s.patch(agents[0], `spec: {displayName: Edited}`)
	s.pod.editAgents(func(report *roster.AgentReport) { report.Settled = false })
	s.waiting(agents[0], v1alpha1.ReasonProgressing)
	s.eventually("the edit to reach the pod", func() bool { return s.pod.entry(agents[0]).DisplayName == "Edited" })
	s.traffic.takeWrites()

	// The pod's last word is that all is well, and it comes after the pod is known to be away.
	s.pod.down, s.pod.edit = true, nil
	s.waiting(connector, v1alpha1.ReasonPodUnavailable)
	s.must(s.pod.serve(get[appsv1.Deployment](s, "main")))
	s.condition(agents[0], v1alpha1.ConditionRoomsJoined, "True", v1alpha1.ReasonJoined)
	s.waiting(agents[0], v1alpha1.ReasonConnectorUnavailable)

	s.pod.down = false
	s.ready(agents...)
	if writes := s.writesBeyond(connector, "brings"); len(writes) > 0 {
		t.Errorf("it wrote %v", writes)
	}
}

func TestChangingOneAgentCostsAFewWrites(t *testing.T) {
	t.Parallel()
	s, _, agents := settledSite(t)
	s.traffic.takeWrites()
	s.patch(agents[1], `spec: {displayName: Edited}`)
	s.ready(agents[1])
	// The user's patch and the connector's report make it six.
	if writes := s.traffic.takeWrites(); len(writes) > 4 {
		t.Errorf("it wrote %v", writes)
	}
}

func TestUnrelatedSecretsDataNeverReachesTheOperator(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.stopOperator()
	s.traffic.takeReceived()
	s.bringSecret("listed", map[string]string{"token": secondToken + "2"})
	s.startOperator()
	s.ready(s.connector(""))
	s.bringSecret("watched", map[string]string{"token": secondToken + "2"})
	s.bringSecret("brought", map[string]string{"token": firstToken + "1"})
	s.ready(s.agent("helper", `token: {existingSecret: brought}`))

	received := s.traffic.takeReceived()
	saw := func(value string) bool {
		return strings.Contains(received, value) || strings.Contains(received, base64.StdEncoding.EncodeToString([]byte(value)))
	}
	if saw(secondToken+"2") || !saw(firstToken+"1") {
		t.Error("want the operator to receive the Secret that is referred to, and no other")
	}
}
