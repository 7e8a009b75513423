package protocol

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestEveryWrongTokenGetsTheSame401WithNoOAuthFlow(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	token := site.NewAgent(t, "helper", v1alpha1.AgentSpec{}).Token
	first := post(t, site, "wrong", listTools)
	if first.Status != http.StatusUnauthorized || first.Header.Get("WWW-Authenticate") != "Bearer" {
		t.Fatalf("got %+v, want 401 with a bare Bearer challenge", first)
	}
	for name, authorization := range map[string]string{
		"nothing":           "",
		"an empty token":    "Bearer",
		"another scheme":    "Basic " + token,
		"a token cut short": "Bearer " + token[:len(token)-1],
		"the digest":        "Bearer " + roster.Digest(token),
		"the hs_token":      "Bearer " + site.HSToken(t),
		"the as_token":      "Bearer " + string(site.Registration(t).Data["as_token"]),
		"a broken JWT":      "Bearer eyJhbGciOiJub25lIn0.e30.",
	} {
		header := headers("", "Authorization", authorization)
		for route, got := range map[string]worldtest.Response{
			"/mcp":    worldtest.Do(t, http.MethodPost, site.Pod.MCPURL, header, listTools),
			"/events": worldtest.Do(t, http.MethodGet, site.Pod.EventsURL, header, ""),
		} {
			if got.Status != first.Status || got.Body != first.Body || got.Header.Get("WWW-Authenticate") != "Bearer" {
				t.Errorf("%s on %s: got %+v, want %+v", name, route, got, first)
			}
		}
	}
	for _, document := range []string{"oauth-protected-resource", "oauth-protected-resource/mcp", "oauth-authorization-server"} {
		address := strings.TrimSuffix(site.Pod.MCPURL, "mcp") + ".well-known/" + document
		if got := worldtest.Do(t, http.MethodGet, address, nil, ""); got.Status != http.StatusNotFound {
			t.Errorf("%s: got %d, want 404", document, got.Status)
		}
	}
}

func TestTokenWorksAsPeoplePasteIt(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	token := rand.Text() + rand.Text()
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, GenerateName: "pasted-"},
		StringData: map[string]string{"token": token + "\n"},
	}
	if err := site.World.Client.Create(t.Context(), secret); err != nil {
		t.Fatal(err)
	}
	site.NewAgent(t, "pasted", v1alpha1.AgentSpec{Token: v1alpha1.Token{ExistingSecret: v1alpha1.ObjectName(secret.Name)}})
	for _, authorization := range []string{"Bearer " + token, "bearer " + token, "BEARER  " + token + " "} {
		if got := post(t, site, "", listTools, "Authorization", authorization); got.Status != http.StatusOK {
			t.Errorf("%q: got %d", strings.ReplaceAll(authorization, token, "TOKEN"), got.Status)
		}
	}
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte(token+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	site.Exec(t, "smoke", "--url", site.Pod.MCPURL, "--token-file", file)
}

func TestReadyAgentWorksOnTheFirstCall(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	alice := site.NewPerson(t, "alice")
	room := alice.CreatePublicRoom(t)
	for range 5 {
		// NewAgent would wait for more than Ready.
		helper := site.ApplyAgent(t, "prompt-"+strings.ToLower(rand.Text()[:6]), v1alpha1.AgentSpec{Rooms: worldtest.Rooms(room)})
		helper.WaitReady(t)
		if got := post(t, site, helper.Token, sendCall(room, "first")); !strings.Contains(got.Body, `"structuredContent"`) {
			t.Fatalf("the first call got %+v", got)
		}
		(&worldtest.Chat{Person: alice, Room: room, Agent: helper}).WantAnswers(t, "first")
	}
}

func TestAgentTokenCannotPush(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{})
	transaction, err := json.Marshal(map[string][]any{"events": {chat.Message("forged")}})
	if err != nil {
		t.Fatal(err)
	}
	for _, token := range []string{"", chat.Agent.Token, string(site.Registration(t).Data["as_token"])} {
		got := worldtest.Do(t, http.MethodPut, site.Pod.AppserviceURL+"/_matrix/app/v1/transactions/1", headers(token), string(transaction))
		if got.Status != http.StatusForbidden && got.Status != http.StatusUnauthorized {
			t.Errorf("got %+v, want a refusal", got)
		}
	}
	worldtest.WantTexts(t, chat.Agent.Pending(t))
}

func TestProjectedTokenNeedsTheAccountAndTheAudience(t *testing.T) {
	t.Parallel()
	site := worldtest.Shared(t)
	name := "bot-" + strings.ToLower(rand.Text())
	account := func(namespace, name string) client.ObjectKey {
		created := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		if err := site.World.Client.Create(t.Context(), created); err != nil {
			t.Fatal(err)
		}
		return client.ObjectKeyFromObject(created)
	}
	project := func(account client.ObjectKey, audiences ...string) string {
		token, err := site.World.Token(t.Context(), account, audiences...)
		if err != nil {
			t.Fatal(err)
		}
		return token
	}
	const audience = "matrixconnector.dev/shared/main"
	own := account(site.Namespace, name)
	token, others := project(own, audience), project(account(site.Namespace, name+"-other"), audience)
	chat := site.NewChat(t, v1alpha1.AgentSpec{ServiceAccountName: v1alpha1.ObjectName(name)})

	site.NewClient(t, token).Send(t, chat.Room, "projected")
	chat.WantAnswers(t, "projected")
	signature := func(token string) int { return strings.LastIndex(token, ".") }
	for name, wrong := range map[string]string{
		"the API server's audience": project(own),
		"another connector":         project(own, "matrixconnector.dev/shared/other"),
		"another account":           others,
		"the same name elsewhere":   project(account("default", name), audience),
		"another token's signature": token[:signature(token)] + others[signature(others):],
	} {
		if got := post(t, site, wrong, listTools); got.Status != http.StatusUnauthorized {
			t.Errorf("%s: got %d, want 401", name, got.Status)
		}
	}

	chat.Agent.Update(t, func(spec *v1alpha1.AgentSpec) { spec.ServiceAccountName = "" })
	if got := post(t, site, token, listTools); got.Status != http.StatusUnauthorized {
		t.Errorf("after the account was taken off the Agent: got %d, want 401", got.Status)
	}
}
