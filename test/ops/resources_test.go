package ops

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/wait"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

// secrets returns the data of the site's Secrets but for the roster, by name.
func secrets(t *testing.T, site *worldtest.Site) map[string]map[string][]byte {
	t.Helper()
	var list corev1.SecretList
	if err := site.World.Client.List(t.Context(), &list, client.InNamespace(site.Namespace)); err != nil {
		t.Fatal(err)
	}
	data := map[string]map[string][]byte{}
	for _, secret := range list.Items {
		data[secret.Name] = secret.Data
	}
	delete(data, "main-roster")
	return data
}

func TestOperatorRestartAndNewAgentChangeNoSecretAndRestartNothing(t *testing.T) {
	site := worldtest.Exclusive(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	before, starts := secrets(t, site.Site), site.Pod.Starts()

	if err := site.World.StopOperator(); err != nil {
		t.Error(err)
	}
	chat.Deliver(t, "while the operator is away")
	if err := site.World.StartOperator(t.Context()); err != nil {
		t.Fatal(err)
	}
	added := site.NewAgent(t, "added", v1alpha1.AgentSpec{})
	// Once these changes are served, the new operator has been through both resources.
	chat.Agent.Update(t, func(spec *v1alpha1.AgentSpec) { spec.DisplayName = "Renamed" })
	site.Update(t, func(spec *v1alpha1.MatrixConnectorSpec) { spec.MCP.AllowedHosts = []string{"added.example.org"} })

	after := secrets(t, site.Site)
	delete(after, added.Resource.Status.TokenSecret)
	if diff := cmp.Diff(before, after); diff != "" {
		t.Errorf("the Secrets changed (-before +after):\n%s", diff)
	}
	if got := site.Pod.Starts(); got != starts {
		t.Errorf("the connector was started %d more times", got-starts)
	}
}

func TestAgentsOutliveTheRosterSecret(t *testing.T) {
	site := worldtest.Exclusive(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	var secret corev1.Secret
	site.Get(t, "main-roster", &secret)
	if err := errors.Join(site.World.StopOperator(), site.World.Client.Delete(t.Context(), &secret)); err != nil {
		t.Error(err)
	}
	func() {
		defer func() {
			if err := site.World.StartOperator(t.Context()); err != nil {
				t.Fatal(err)
			}
		}()
		chat.Deliver(t, "without a roster")
		chat.Agent.Send(t, chat.Room, "still served")
	}()

	wait.Until(t, "the operator to write the roster again", func() error {
		return site.World.Client.Get(t.Context(), client.ObjectKeyFromObject(&secret), &corev1.Secret{})
	})
	site.NewAgent(t, "added", v1alpha1.AgentSpec{}).ListRooms(t)
	worldtest.WantTexts(t, chat.Agent.Pending(t), "without a roster")
}

func waitLockedOut(t *testing.T, site *worldtest.Site, token string) {
	t.Helper()
	wait.For(t, "the token to be refused", func() bool {
		return worldtest.Do(t, http.MethodPost, site.Pod.MCPURL, http.Header{"Authorization": {"Bearer " + token}}, "").Status == http.StatusUnauthorized
	})
}

func TestPrunedAgentFindsItsMessagesWhenAppliedAgain(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	witness := site.NewAgent(t, "witness", v1alpha1.AgentSpec{Rooms: worldtest.Rooms(chat.Room)})
	chat.Deliver(t, "before the prune")
	chat.Agent.Delete(t)
	waitLockedOut(t, site, chat.Agent.Token)
	chat.Say(t, "meanwhile")
	witness.WaitForText(t, "meanwhile")

	again := site.ApplyAgent(t, chat.Agent.Name, chat.Agent.Resource.Spec)
	again.WaitReady(t)
	worldtest.WantTexts(t, again.TakeThrough(t, "meanwhile"), "before the prune", "meanwhile")
	waitLockedOut(t, site, chat.Agent.Token)
}

func TestDeletedAgentLeavesItsRoomsAndTheMetricsAfterRetention(t *testing.T) {
	t.Parallel()
	site := worldtest.NewSite(t, worldtest.Options{
		Spec: func(spec *v1alpha1.MatrixConnectorSpec) {
			spec.Storage.Retention = &metav1.Duration{Duration: time.Second}
		},
		Env: map[string]string{"MATRIX_CONNECTOR_SCAN_INTERVAL": "1s"},
	})
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	chat.Agent.Refused(t, "room_denied", roster.ToolSendMessage, agent.SendMessageArgs{Room: "!other:example.org", Text: "denied"})
	denials := func() float64 { return site.Metric(t, "denials_total", chat.Agent.ID) }
	if denials() != 1 {
		t.Fatal("the denial was not counted")
	}

	chat.Agent.Delete(t)
	wait.For(t, "its user to leave", func() bool { return chat.Person.Membership(t, chat.Room, chat.Agent.UserID) == "leave" })
	wait.For(t, "its series to go", func() bool { return denials() == 0 })
}

func TestSuspendedAgentIsStillQueuedFor(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	witness := site.NewAgent(t, "witness", v1alpha1.AgentSpec{Rooms: worldtest.Rooms(chat.Room)})
	chat.Agent.Update(t, func(spec *v1alpha1.AgentSpec) { spec.Suspend = true })
	if got, err := worldtest.Try[agent.SendResult](t.Context(), chat.Agent, roster.ToolSendMessage, agent.SendMessageArgs{Room: chat.Room, Text: "leaked"}); err == nil {
		t.Errorf("the suspended agent's send got %+v", got)
	}
	chat.Say(t, "meanwhile")
	witness.WaitForText(t, "meanwhile")

	chat.Agent.Update(t, func(spec *v1alpha1.AgentSpec) { spec.Suspend = false })
	worldtest.WantTexts(t, chat.Agent.TakeThrough(t, "meanwhile"), "meanwhile")
	chat.WantAnswers(t)
}

func TestDeletedOrBrokenAgentDisturbsNoOther(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	neighbour := site.NewAgent(t, "neighbour", v1alpha1.AgentSpec{Rooms: worldtest.Rooms(chat.Room)})
	version := chat.Agent.Resource.ResourceVersion
	stop := callWithoutPause(t, func() *worldtest.Client { return chat.Agent.Client })

	broken := site.ApplyAgent(t, neighbour.Name+"-broken", v1alpha1.AgentSpec{Token: v1alpha1.Token{ExistingSecret: "missing"}})
	// A busy operator says Progressing first.
	wait.Until(t, "the missing Secret to be named", func() error {
		if got := broken.WaitCondition(t, v1alpha1.ConditionReady, metav1.ConditionFalse); got.Reason != v1alpha1.ReasonSecretNotFound {
			return fmt.Errorf("the broken Agent's condition is %+v", got)
		}
		return nil
	})
	neighbour.Delete(t)
	waitLockedOut(t, site, neighbour.Token)
	chat.Deliver(t, "undisturbed")

	stop()
	if chat.Agent.WaitReady(t); chat.Agent.Resource.ResourceVersion != version {
		t.Errorf("the other Agent was written to: %+v", chat.Agent.Resource.Status)
	}
}
