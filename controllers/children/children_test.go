package children_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/controllers/children"
)

// connector returns matrix/main, with more of its spec given in YAML.
func connector(t *testing.T, spec string) *v1alpha1.MatrixConnector {
	t.Helper()
	c := &v1alpha1.MatrixConnector{ObjectMeta: metav1.ObjectMeta{Namespace: "matrix", Name: "main", UID: "connector-uid"}}
	c.Spec.Homeserver = v1alpha1.Homeserver{URL: "http://synapse:8008", ServerName: "example.org"}
	c.Spec.Appservice.UserPrefix = "_agent_"
	if err := yaml.UnmarshalStrict([]byte(spec), &c.Spec); err != nil {
		t.Fatal(err)
	}
	return c
}

func deployment(t *testing.T, spec string, inputs children.PodInputs) *appsv1.Deployment {
	t.Helper()
	built, err := children.Deployment(connector(t, spec), inputs)
	if err != nil {
		t.Fatal(err)
	}
	return built
}

func TestOnlyWhatThePodReadsChangesItsInstance(t *testing.T) {
	instance := func(spec string, inputs children.PodInputs) string {
		built := deployment(t, spec, inputs)
		value := built.Annotations[children.InstanceAnnotation]
		if !slices.Contains(built.Spec.Template.Spec.Containers[0].Args, "--instance="+value) {
			t.Errorf("%s: the pod is not told its instance", spec)
		}
		return value
	}
	for _, test := range []struct {
		spec     string
		inputs   children.PodInputs
		restarts bool
	}{
		{spec: `mcp: {protocol: Legacy, allowedHosts: [mcp.example.org]}`},
		{spec: `storage: {size: 5Gi, retention: 1h}`},
		{spec: `appservice: {url: "https://push.example.org"}`},
		{spec: `homeserver: {url: "http://synapse:8008/"}`},
		{spec: `podTemplate: {}`},
		{spec: `homeserver: {url: "http://synapse:8008/prefix"}`, restarts: true},
		{spec: `podTemplate: {spec: {priorityClassName: high}}`, restarts: true},
		{inputs: children.PodInputs{Image: "other"}, restarts: true},
		{inputs: children.PodInputs{Tokens: children.AppserviceTokens{AS: "other"}}, restarts: true},
		{inputs: children.PodInputs{Tokens: children.AppserviceTokens{HS: "other"}}, restarts: true},
		{inputs: children.PodInputs{CABundle: "other"}, restarts: true},
	} {
		if restarts := instance(test.spec, test.inputs) != instance("", children.PodInputs{}); restarts != test.restarts {
			t.Errorf("%+v: restarts is %t", test, restarts)
		}
	}
}

func TestPodTemplateMergesByNameAndCannotBreakTheSelector(t *testing.T) {
	built := deployment(t, `
podTemplate:
  metadata: {labels: {team: a, matrixconnector.dev/connector: other}}
  spec:
    containers:
      - {name: connector, env: [{name: GOGC, value: "50"}], resources: {limits: {memory: 1Gi}}}
      - {name: proxy, image: proxy}`, children.PodInputs{Image: "ours"})
	template := built.Spec.Template
	if template.Labels["team"] != "a" || template.Labels[children.ConnectorLabel] != "main" {
		t.Errorf("the labels are %v", template.Labels)
	}
	ours, proxy := template.Spec.Containers[0], template.Spec.Containers[1]
	if ours.Image != "ours" || len(ours.Env) != 1 || len(ours.Resources.Limits) != 1 || len(ours.Resources.Requests) != 2 || proxy.Args != nil {
		t.Errorf("the containers are %+v", template.Spec.Containers)
	}
}

func TestWrongPodTemplateNamesItsFault(t *testing.T) {
	for template, fault := range map[string]string{
		`{nodeSelector: {disk: ssd}}`:                               `unknown field "nodeSelector"`,
		`{spec: {NodeSelector: {disk: ssd}}}`:                       `spec.NodeSelector`,
		`{spec: {priority: high}}`:                                  `priority`,
		`{spec: {containers: [{image: mine}]}}`:                     `merge key: name`,
		`{spec: {containers: [{name: connector, $patch: delete}]}}`: `removes the container`,
	} {
		if _, err := children.Deployment(connector(t, "podTemplate: "+template), children.PodInputs{}); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("%s gave %v, want %q", template, err, fault)
		}
	}
}

func TestRegistrationClaimsExactlyThePrefixAndKeepsTokensAsText(t *testing.T) {
	token := `a"b\c:#{}`
	secret := children.Registration(connector(t, `appservice: {userPrefix: bot.}`), children.AppserviceTokens{AS: token, HS: "0123"})
	var file struct {
		AS         string `json:"as_token"`
		HS         string `json:"hs_token"`
		Namespaces struct{ Users []struct{ Regex string } }
	}
	if err := yaml.Unmarshal(secret.Data[children.RegistrationKey], &file); err != nil || file.AS != token || file.HS != "0123" {
		t.Fatalf("read %+v, %v", file, err)
	}
	users := regexp.MustCompile(file.Namespaces.Users[0].Regex)
	for user, claimed := range map[string]bool{
		"@bot.helper:example.org": true, "@bot._connector:example.org": true,
		"@both:example.org": false, "@robot.x:example.org": false, "@bot.x:example.org.evil": false, "@bot.x:exampleXorg": false,
	} {
		if users.MatchString(user) != claimed {
			t.Errorf("%s: want claimed to be %t", user, claimed)
		}
	}
}

func TestPushURLPrefersTheSpecThenTheRouteThenTheService(t *testing.T) {
	for spec, want := range map[string]string{
		``: "http://main.matrix.svc:8090",
		`expose: {appservice: {hostname: p.example, ingress: {}}}`:                                       "http://p.example",
		`expose: {appservice: {hostname: p.example, ingress: {}, scheme: https}}`:                        "https://p.example",
		`expose: {appservice: {hostname: p.example, ingress: {tlsSecret: tls}}}`:                         "https://p.example",
		`expose: {appservice: {hostname: p.example, httpRoute: {}}}`:                                     "https://p.example",
		`{appservice: {url: "http://own/x/"}, expose: {appservice: {hostname: p.example, ingress: {}}}}`: "http://own/x",
	} {
		if got := children.PushURL(connector(t, spec)); got != want {
			t.Errorf("%s gave %s, want %s", spec, got, want)
		}
	}
}

func TestRoutesOpenOnlyTheirOwnPathsAndPort(t *testing.T) {
	type opening struct {
		Path string
		Port int32
	}
	var byIngress, byRoute []opening
	for _, exposure := range children.Exposures(connector(t, `expose: {mcp: {ingress: {}}, appservice: {ingress: {}}}`)) {
		for _, path := range exposure.Ingress().Spec.Rules[0].HTTP.Paths {
			byIngress = append(byIngress, opening{path.Path, path.Backend.Service.Port.Number})
		}
	}
	for _, exposure := range children.Exposures(connector(t, `expose: {mcp: {httpRoute: {}}, appservice: {httpRoute: {}}}`)) {
		rule := exposure.HTTPRoute().Spec.Rules[0]
		for _, match := range rule.Matches {
			byRoute = append(byRoute, opening{*match.Path.Value, *rule.BackendRefs[0].Port})
		}
	}
	want := []opening{{"/mcp", 8080}, {"/events", 8080}, {"/_matrix/app", 8090}}
	if diff := cmp.Diff(want, byIngress) + cmp.Diff(want, byRoute); diff != "" {
		t.Error(diff)
	}
}

func TestRetainedClaimKeepsWhatItCannotChange(t *testing.T) {
	c := connector(t, `storage: {storageClassName: new}`)
	retained := children.Claim(connector(t, `storage: {storageClassName: old}`), &corev1.PersistentVolumeClaim{}, resource.MustParse("2Gi"))
	retained.UID = "claim-uid"
	for wanted, want := range map[string]string{"1Gi": "2Gi", "3Gi": "3Gi"} {
		spec := children.Claim(c, retained, resource.MustParse(wanted)).Spec
		if got := spec.Resources.Requests.Storage().String(); got != want || *spec.StorageClassName != "old" {
			t.Errorf("asking for %s gave %s of class %s", wanted, got, *spec.StorageClassName)
		}
	}
}

func TestTokenIsReadAsPeopleSaveIt(t *testing.T) {
	good := strings.Repeat("x", 32)
	for value, fault := range map[string]string{
		good: "", good + "\n": "", " " + good + "\r\n": "",
		"": "no key", good[1:] + "\n": "from 32", strings.Repeat(good, 200): "to 4096", "Bearer " + good: "no space", good + "é": "ASCII",
	} {
		token, err := children.ReadToken(&corev1.Secret{Data: map[string][]byte{"token": []byte(value)}})
		if fault == "" && token != good || fault != "" && (err == nil || !strings.Contains(err.Error(), fault)) {
			t.Errorf("%.40q gave %.40q, %v", value, token, err)
		}
	}
}

func TestOnlyANewAnnotationValueRotates(t *testing.T) {
	never, always := func(string) bool { return false }, func(string) bool { return true }
	first := children.Tokens{}.Advance("a", always)
	if first.Next != "" || first.Advance("a", always) != first || first.Advance("", always) != first {
		t.Fatal("a value from before the first token, or none, must not rotate")
	}
	staged := first.Advance("b", always)
	if staged.Current != first.Current || staged.Next == "" || staged.Advance("b", never) != staged {
		t.Fatal("want the new token staged until it is served")
	}
	if again := staged.Advance("c", always); again.Current != first.Current || again.Next == staged.Next {
		t.Error("want a second request to replace the staged token")
	}
	if done := staged.Advance("b", always); done != (children.Tokens{Current: staged.Next, Rotation: "b"}) {
		t.Error("want the served token published")
	}
}

func TestTokenSecretHoldsAClientConfigurationAndOurLabelsWin(t *testing.T) {
	agent := &v1alpha1.Agent{ObjectMeta: metav1.ObjectMeta{Name: "helper", UID: "agent-uid"}}
	agent.Spec.Token.SecretTemplate.Labels = map[string]string{children.AgentLabel: "other"}
	tokens := children.Tokens{Current: children.NewToken(), Next: children.NewToken(), Rotation: "a"}
	secret := children.TokenSecret(agent, "http://main/mcp", tokens)
	var config struct {
		MCPServers map[string]struct {
			Type, URL string
			Headers   map[string]string
		}
	}
	if err := json.Unmarshal(secret.Data["mcp.json"], &config); err != nil {
		t.Fatal(err)
	}
	if server := config.MCPServers["matrix"]; server.Type != "http" || server.URL != "http://main/mcp" || server.Headers["Authorization"] != "Bearer "+tokens.Current {
		t.Errorf("the configuration is %+v", config)
	}
	if string(secret.Data["token"]) != tokens.Current || secret.Labels[children.AgentLabel] != "helper" || children.ReadTokens(agent, secret) != tokens {
		t.Errorf("the Secret is %+v", secret)
	}
}
