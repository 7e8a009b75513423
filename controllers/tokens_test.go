package controllers_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/controllers"
)

var firstToken, secondToken = strings.Repeat("1", 32), strings.Repeat("2", 32)

// newToken waits for the agent's Secret to hold another token than the one given.
func (s *site) newToken(agent *v1alpha1.Agent, old string) (token string) {
	s.t.Helper()
	s.eventually("a new token", func() bool {
		token = s.token(agent)
		return token != old && token != ""
	})
	return token
}

func TestRotatedTokenIsServedBeforeItIsPublished(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	agent := s.agent("helper", `token: {overlap: 1h}`)
	s.ready(s.connector(""), agent)
	old := s.token(agent)

	s.pod.frozen = true
	s.patch(agent, `metadata: {annotations: {matrixconnector.dev/rotate: "1"}}`)
	s.waiting(agent, v1alpha1.ReasonProgressing)
	s.stopOperator()
	if s.token(agent) != old {
		t.Fatal("a token was published that the connector does not know")
	}
	s.startOperator()

	// A homeserver that is away must not hold up a rotation.
	s.pod.frozen = false
	s.pod.editAgents(func(report *roster.AgentReport) { report.Settled = false })
	fresh := s.newToken(agent, old)
	if !s.pod.accepts(fresh) || !s.pod.accepts(old) {
		t.Error("want both tokens to work")
	}
	s.pod.edit = nil
	s.ready(agent)
	s.expectEvent(agent, corev1.EventTypeNormal, "TokenRotated")

	s.stopOperator()
	s.startOperator()
	s.patch(agent, `spec: {displayName: Helper}`)
	s.ready(agent)
	later := time.Now().Add(61 * time.Minute)
	if !s.pod.accepts(old) || s.pod.callers(old, later) != nil || s.pod.callers(fresh, later) == nil || s.token(agent) != fresh {
		t.Errorf("want the old token to last an hour and the new one to stay, got %+v", s.pod.entry(agent).Tokens)
	}
	if data := get[corev1.Secret](s, "helper-matrix-token").Data; len(data) != 3 || !strings.Contains(string(data["mcp.json"]), fresh) {
		t.Error("want the three keys, with the new token")
	}
}

// versionsBetween returns each stored version of an Agent after the first, up to the last.
func (s *site) versionsBetween(first, last *v1alpha1.Agent) (versions []*v1alpha1.Agent) {
	s.t.Helper()
	watcher, err := client.NewWithWatch(adminConfig, client.Options{Scheme: admin.Scheme(), Mapper: admin.RESTMapper()})
	s.must(err)
	changes, err := watcher.Watch(s.t.Context(), &v1alpha1.AgentList{}, client.InNamespace(first.Namespace),
		client.MatchingFields{"metadata.name": first.Name}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: first.ResourceVersion}})
	s.must(err)
	defer changes.Stop()
	for change := range changes.ResultChan() {
		agent, ok := change.Object.(*v1alpha1.Agent)
		if !ok {
			break
		}
		if versions = append(versions, agent); agent.ResourceVersion == last.ResourceVersion {
			return versions
		}
	}
	s.t.Fatal("the watch ended early")
	return nil
}

func TestRotationChangesTheStatusOnlyIfTheTokenStopsWorking(t *testing.T) {
	t.Parallel()
	for overlap, want := range map[string][]string{"1h": nil, "0s": {v1alpha1.ReasonProgressing, v1alpha1.ReasonServing}} {
		t.Run(overlap, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, func(options *controllers.Options) { options.Patience = time.Hour })
			agent := s.agent("helper", "token: {overlap: "+overlap+"}")
			s.ready(s.connector(""), agent)
			old := s.token(agent)

			s.patch(agent, `metadata: {annotations: {matrixconnector.dev/rotate: "1"}}`)
			asked := agent.DeepCopy()
			s.newToken(agent, old)
			s.eventually("the old token to get its end", func() bool { return s.pod.callers(old, time.Now().Add(2*time.Hour)) == nil })
			s.ready(agent)

			s.patch(agent, `metadata: {labels: {marker: end}}`)
			versions := s.versionsBetween(asked, agent)
			var got []string
			for _, version := range versions[:len(versions)-1] {
				got = append(got, meta.FindStatusCondition(version.Status.Conditions, v1alpha1.ConditionReady).Reason)
			}
			if !slices.Equal(got, want) {
				t.Errorf("the statuses written had the reasons %v, want %v", got, want)
			}
		})
	}
}

func TestLeakedTokenEndsAtOnce(t *testing.T) {
	t.Parallel()
	for name, revoke := range map[string]func(*site, *v1alpha1.Agent){
		"by a rotation with no overlap": func(s *site, agent *v1alpha1.Agent) {
			s.patch(agent, `{metadata: {annotations: {matrixconnector.dev/rotate: leaked}}, spec: {token: {overlap: 0s}}}`)
		},
		"by deleting the Secret": func(s *site, _ *v1alpha1.Agent) { s.remove(get[corev1.Secret](s, "helper-matrix-token")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			agent := s.agent("helper", "")
			s.ready(s.connector(""), agent)
			leaked := s.token(agent)
			revoke(s, agent)
			fresh := s.newToken(agent, leaked)
			s.eventually("the new token to work", func() bool { return s.pod.accepts(fresh) })
			if s.pod.accepts(leaked) {
				t.Error("the leaked token works")
			}
			s.patch(agent, `spec: {token: {overlap: 2h}}`)
			if s.ready(agent); s.pod.accepts(leaked) {
				t.Error("a longer overlap revived the leaked token")
			}
		})
	}
}

func TestBroughtTokenIsAwaitedRotatedAndRevoked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.ready(s.connector(""))
	agent := s.agent("helper", `token: {existingSecret: brought}`)
	s.contains(s.waiting(agent, v1alpha1.ReasonSecretNotFound), "brought")
	secret := s.bringSecret("brought", map[string]string{"token": "too-short"})
	if message := s.stalled(agent, v1alpha1.ReasonSecretInvalid); !strings.Contains(message, "32") || strings.Contains(message, "too-short") {
		t.Errorf("want the rule and not the token in: %s", message)
	}

	s.patch(secret, `stringData: {token: "`+firstToken+`\n"}`)
	s.ready(agent)
	if !s.pod.accepts(firstToken) || agent.Status.TokenSecret != "brought" {
		t.Errorf("the token does not work, with the status %+v", agent.Status)
	}

	s.patch(secret, `stringData: {token: "`+secondToken+`"}`)
	s.eventually("the second token to work", func() bool { return s.pod.accepts(secondToken) })
	if !s.pod.accepts(firstToken) || s.pod.callers(firstToken, time.Now().Add(11*time.Minute)) != nil {
		t.Errorf("want the first token to last ten minutes, got %+v", s.pod.entry(agent).Tokens)
	}

	s.remove(secret)
	s.waiting(agent, v1alpha1.ReasonSecretNotFound)
	s.eventually("both tokens to end", func() bool { return len(s.pod.entry(agent).Tokens) == 0 })
	if s.pod.entry(agent).ID == "" {
		t.Error("the agent left the roster, so nothing would be queued for it")
	}
}

func TestOlderAgentKeepsASharedCredential(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.bringSecret("shared", map[string]string{"token": firstToken})
	older, olderAccount := s.agent("zed", `token: {existingSecret: shared}`), s.agent("zoe", `serviceAccountName: runner`)
	s.ready(s.connector(""), older, olderAccount)
	younger, youngerAccount := s.agent("abe", `token: {existingSecret: shared}`), s.agent("amy", `serviceAccountName: runner`)
	s.contains(s.stalled(younger, v1alpha1.ReasonCredentialInUse), "/zed")
	s.contains(s.stalled(youngerAccount, v1alpha1.ReasonCredentialInUse), "/zoe")
	s.ready(older, olderAccount)
	if callers := s.pod.callers(firstToken, time.Now()); !slices.Equal(callers, []string{"zed"}) || s.pod.entry(youngerAccount).ServiceAccount != "" {
		t.Errorf("the token is that of %v, and the younger Agent's entry is %+v", callers, s.pod.entry(youngerAccount))
	}
	s.remove(older)
	s.ready(younger)
}

func TestFailedReadTakesNoTokenAwayAndHoldsUpNoRevocation(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.bringSecret("brought", map[string]string{"token": firstToken})
	agent, leaver := s.agent("helper", `token: {existingSecret: brought}`), s.agent("leaver", "")
	s.ready(s.connector(""), agent, leaver)

	s.stopOperator()
	s.traffic.fail("GET secrets/brought")
	s.remove(leaver)
	s.startOperator()
	s.eventually("the revocation", func() bool { return s.pod.entry(leaver).ID == "" })
	s.waiting(agent, v1alpha1.ReasonRetrying)
	if !s.pod.accepts(firstToken) {
		t.Error("a failed read took the token away")
	}
	s.traffic.fail("")
	s.ready(agent)
}

func TestTokenSurvivesTheLossOfItsSecretsMetadata(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	agent := s.agent("helper", "")
	s.ready(s.connector(""), agent)
	token, entry := s.token(agent), s.pod.entry(agent)
	for _, loss := range []string{`metadata: {labels: null}`, `metadata: {ownerReferences: null}`} {
		s.patch(get[corev1.Secret](s, "helper-matrix-token"), loss)
		s.eventually("the repair", func() bool {
			if !s.pod.accepts(token) {
				t.Fatalf("after %s, the token does not work", loss)
			}
			secret := get[corev1.Secret](s, "helper-matrix-token")
			return len(secret.Labels) > 0 && len(secret.OwnerReferences) > 0
		})
	}
	if s.ready(agent); s.token(agent) != token || s.pod.entry(agent).Revision != entry.Revision {
		t.Error("the token or its entry changed")
	}
}

func TestSecretFollowsItsTemplateAndItsName(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	agent := s.agent("helper", `token: {secretTemplate: {labels: {stays: a, goes: b}, annotations: {note: c}}}`)
	s.ready(s.connector(""), agent)
	token := s.token(agent)
	s.patch(get[corev1.Secret](s, "helper-matrix-token"), `metadata: {labels: {theirs: d}}`)
	s.patch(agent, `spec: {token: {secretTemplate: {labels: {goes: null}}}}`)
	s.ready(agent)
	secret := get[corev1.Secret](s, "helper-matrix-token")
	if labels := secret.Labels; labels["stays"]+labels["goes"]+secret.Annotations["note"]+labels["theirs"] != "acd" || s.token(agent) != token {
		t.Errorf("the metadata is %v, %v", labels, secret.Annotations)
	}

	s.patch(agent, `spec: {token: {secretName: renamed}}`)
	s.ready(agent)
	if agent.Status.TokenSecret != "renamed" || s.exists(secret) || s.pod.accepts(token) || !s.pod.accepts(s.token(agent)) {
		t.Error("want a new Secret with a working token, and the old one gone")
	}
}

func TestAgentCannotTakeASecretThatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	stranger, victim := s.bringSecret("theirs", map[string]string{"token": firstToken}), s.agent("victim", "")
	s.ready(s.connector(""), victim)
	token := s.token(victim)
	for _, name := range []string{"victim-matrix-token", "main-registration"} {
		s.contains(s.stalled(s.agent("takes-"+name, "token: {secretName: "+name+"}"), v1alpha1.ReasonNameTaken), name)
	}
	agent := s.agent("helper", `token: {secretName: theirs}`)
	s.stalled(agent, v1alpha1.ReasonNameTaken)
	s.eventually("its entry", func() bool { return s.pod.entry(agent).ID != "" })
	if s.pod.accepts(firstToken) || s.token(victim) != token || get[corev1.Secret](s, "theirs").ResourceVersion != stranger.ResourceVersion {
		t.Error("another's Secret was used or changed")
	}
	s.remove(stranger)
	s.ready(agent)
}
