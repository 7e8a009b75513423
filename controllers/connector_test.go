package controllers_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/controllers"
)

func (s *site) childrenOfMain() []client.Object {
	return []client.Object{
		get[appsv1.Deployment](s, "main"), get[corev1.Service](s, "main"), get[corev1.ServiceAccount](s, "main"),
		get[rbacv1.Role](s, "main"), get[rbacv1.RoleBinding](s, "main"), get[corev1.PersistentVolumeClaim](s, "main-data"),
		get[corev1.Secret](s, "main-registration"), get[corev1.Secret](s, "main-roster"), get[corev1.ConfigMap](s, "main-report"),
	}
}

// It runs alone, since its operator would act on the other tests' resources.
func TestOperatorOfAllNamespacesServesAConnectorAndAnAgent(t *testing.T) {
	s := newSite(t, func(options *controllers.Options) { options.Namespaces = nil })
	connector, agent := s.connector(`allowedAgents: [{namespaces: {from: All}}]`), s.agent("team/helper", "")
	s.ready(connector, agent)
	if !s.pod.accepts(s.token(agent)) {
		t.Error("the agent's token does not work")
	}
}

func TestConnectorIsReadyOnlyOnceItsPodReportsAConnectedHomeserver(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.pod.down = true
	connector := s.connector("")
	s.contains(s.waiting(connector, v1alpha1.ReasonPodUnavailable), "kubectl describe pod")
	s.condition(connector, v1alpha1.ConditionHomeserverConnected, metav1.ConditionUnknown, v1alpha1.ReasonUnknown)

	s.pod.down, s.pod.frozen = false, true
	s.waiting(connector, v1alpha1.ReasonProgressing)

	s.pod.frozen = false
	for reason, remedy := range map[string]string{
		roster.HomeserverRegistrationMissing: "Secret main-registration",
		roster.HomeserverUnreachable:         "spec.homeserver.url",
		roster.HomeserverNotPushing:          "http://main." + s.namespace + ".svc:8090",
	} {
		s.pod.edit = func(r *roster.Report) { r.Homeserver = roster.Homeserver{Reason: reason, Detail: "the detail"} }
		s.contains(s.waiting(connector, reason), remedy, "the detail")
		s.condition(connector, v1alpha1.ConditionHomeserverConnected, metav1.ConditionFalse, reason)
		s.expectEvent(connector, corev1.EventTypeWarning, reason)
	}
	s.pod.edit = func(r *roster.Report) { r.Homeserver.Reason = roster.HomeserverWrongServerName }
	s.stalled(connector, roster.HomeserverWrongServerName)

	s.pod.edit = nil
	s.ready(connector)
	s.condition(connector, v1alpha1.ConditionHomeserverConnected, metav1.ConditionTrue, roster.HomeserverConnected)
	s.expectEvent(connector, corev1.EventTypeNormal, v1alpha1.ReasonServing)
	if status := connector.Status; status.Endpoint != "http://main."+s.namespace+".svc:8080/mcp" || status.RegistrationSecret != "main-registration" {
		t.Errorf("the status is %+v", status)
	}

	s.pod.down = true
	s.waiting(connector, v1alpha1.ReasonPodUnavailable)
}

func TestEditedConnectorIsInProgressUntilTheEditIsServed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector := s.connector("")
	s.ready(connector)
	for _, edit := range []struct {
		patch    string
		restarts bool
	}{
		{`spec: {mcp: {protocol: Legacy, allowedOrigins: ["https://app.example.org"]}}`, false},
		{`spec: {homeserver: {url: "http://other:8008/prefix/"}}`, true},
	} {
		generation := get[appsv1.Deployment](s, "main").Generation
		s.pod.frozen = true
		s.patch(connector, edit.patch)
		s.waiting(connector, v1alpha1.ReasonProgressing)
		s.pod.frozen = false
		s.ready(connector)
		if restarted := get[appsv1.Deployment](s, "main").Generation != generation; restarted != edit.restarts {
			t.Errorf("%s: restarted is %t", edit.patch, restarted)
		}
	}
	if settings := s.pod.served.Settings; settings.Protocol != roster.ProtocolLegacy || !slices.Contains(settings.AllowedOrigins, "https://app.example.org") {
		t.Errorf("the settings are %+v", settings)
	}
}

func TestBroughtAppserviceTokensAreAwaitedAndAChangeRestartsThePod(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector := s.connector(`appservice: {existingSecret: brought, secretTemplate: {labels: {copy: "yes"}}}`)
	s.waiting(connector, v1alpha1.ReasonSecretNotFound)
	brought := s.bringSecret("brought", map[string]string{"as_token": "first-as\n"})
	s.contains(s.stalled(connector, v1alpha1.ReasonSecretInvalid), "hs_token")
	s.patch(brought, `stringData: {hs_token: "first-hs\r\n"}`)
	s.ready(connector)
	registration := get[corev1.Secret](s, "main-registration")
	s.contains(string(registration.Data["registration.yaml"]), `as_token: "first-as"`, `hs_token: "first-hs"`)
	if registration.Labels["copy"] != "yes" {
		t.Errorf("the labels are %v", registration.Labels)
	}

	// The generation stays, so only the instance tells that the report is the old pod's.
	s.pod.frozen = true
	s.patch(brought, `stringData: {as_token: second-as}`)
	s.waiting(connector, v1alpha1.ReasonProgressing)
	s.pod.frozen = false
	s.ready(connector)
	s.contains(string(get[corev1.Secret](s, "main-registration").Data["as_token"]), "second-as")
}

func TestCABundleIsAwaitedAndAChangeRestartsThePod(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector := s.connector(`homeserver: {caBundle: {name: trust, key: roots.pem}}`)
	s.contains(s.waiting(connector, v1alpha1.ReasonCABundleNotFound), "trust", "roots.pem")
	bundle := &corev1.ConfigMap{ObjectMeta: s.named("trust"), Data: map[string]string{"roots.pem": "first"}}
	s.create(bundle)
	s.ready(connector)
	first := get[appsv1.Deployment](s, "main")
	if flag(first, "ca-file") == "" {
		t.Error("the pod is not told of the bundle")
	}
	s.patch(bundle, `data: {roots.pem: second}`)
	s.eventually("a new pod template", func() bool { return get[appsv1.Deployment](s, "main").Generation > first.Generation })
}

func TestReportedWarningDegradesButStaysReady(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.pod.edit = func(r *roster.Report) {
		r.Warnings = []roster.Problem{{Reason: roster.ReasonNetworkVolume, Message: "SQLite needs a block device. " + strings.Repeat("é", 40000)}}
	}
	connector := s.connector("")
	s.ready(connector)
	s.contains(s.condition(connector, v1alpha1.ConditionDegraded, metav1.ConditionTrue, roster.ReasonNetworkVolume), "block device")
	s.expectEvent(connector, corev1.EventTypeWarning, roster.ReasonNetworkVolume)
	s.pod.edit = nil
	s.eventually("the condition to go", func() bool {
		_, conditions := s.judge(connector)
		return meta.FindStatusCondition(conditions, v1alpha1.ConditionDegraded) == nil
	})
}

func TestDriftIsRepairedAndOtherToolsAdditionsStay(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector := s.connector("")
	s.ready(connector)

	deployment := get[appsv1.Deployment](s, "main")
	original := deployment.DeepCopy()
	deployment.Labels["team"] = "platform"
	deployment.Spec.Template.Annotations["kubectl.kubernetes.io/restartedAt"] = "now"
	deployment.Spec.Template.Spec.Containers = append(deployment.Spec.Template.Spec.Containers, corev1.Container{Name: "mesh", Image: "mesh"})
	deployment.Spec.Template.Spec.Containers[0].Image = "drifted"
	deployment.Spec.Replicas = new(int32(3))
	s.must(admin.Patch(t.Context(), deployment, client.StrategicMergeFrom(original)))
	s.patch(get[corev1.Service](s, "main"), `spec: {selector: {extra: label}}`)
	s.patch(get[rbacv1.Role](s, "main"), `rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]`)
	s.remove(get[corev1.ServiceAccount](s, "main"))
	s.remove(get[corev1.ConfigMap](s, "main-report"))

	s.eventually("the repairs", func() bool {
		deployment = get[appsv1.Deployment](s, "main")
		return *deployment.Spec.Replicas == 1 && len(get[corev1.Service](s, "main").Spec.Selector) == 1 &&
			len(get[rbacv1.Role](s, "main").Rules[0].ResourceNames) == 1
	})
	s.childrenOfMain()
	s.ready(connector)
	containers := deployment.Spec.Template.Spec.Containers
	if len(containers) != 2 || containers[0].Image != "connector:1" {
		t.Errorf("the containers are %+v", containers)
	}
	if deployment.Labels["team"] != "platform" || deployment.Spec.Template.Annotations["kubectl.kubernetes.io/restartedAt"] != "now" {
		t.Errorf("another tool's metadata is gone: %v, %v", deployment.Labels, deployment.Spec.Template.Annotations)
	}
}

func TestNothingCarriesATrackingLabelOrAFinalizerOfOurs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.stopOperator()
	connector, agent := s.connector(""), s.agent("helper", "")
	for _, resource := range []client.Object{connector, agent} {
		s.patch(resource, `metadata: {labels: {app.kubernetes.io/instance: argo-app}, annotations: {argocd.argoproj.io/tracking-id: argo-app}}`)
	}
	s.startOperator()
	s.ready(connector, agent)
	for _, child := range append(s.childrenOfMain(), get[corev1.Secret](s, "helper-matrix-token")) {
		if child.GetLabels()["app.kubernetes.io/instance"] != "" || child.GetAnnotations()["argocd.argoproj.io/tracking-id"] != "" {
			t.Errorf("%T %s would be tracked: %v, %v", child, child.GetName(), child.GetLabels(), child.GetAnnotations())
		}
		if others := slices.DeleteFunc(child.GetFinalizers(), func(name string) bool { return name == "kubernetes.io/pvc-protection" }); len(others) > 0 {
			t.Errorf("%T %s has the finalizers %v", child, child.GetName(), others)
		}
	}
	s.stopOperator()
	for _, resource := range []client.Object{connector, agent} {
		if s.remove(resource); s.exists(resource) {
			t.Errorf("%T cannot be deleted without the operator", resource)
		}
	}
}

func TestStrangersObjectWithAChildsNameIsLeftAlone(t *testing.T) {
	t.Parallel()
	for name, stranger := range map[string]client.Object{
		"main":              &corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}},
		"main-roster":       &corev1.Secret{StringData: map[string]string{"password": "theirs"}},
		"main-registration": &corev1.Secret{StringData: map[string]string{"password": "theirs"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			stranger.SetNamespace(s.namespace)
			stranger.SetName(name)
			s.create(stranger)
			version := stranger.GetResourceVersion()
			s.contains(s.stalled(s.connector(""), v1alpha1.ReasonNameTaken), name)
			if !s.exists(stranger) || stranger.GetResourceVersion() != version {
				t.Error("the stranger was changed")
			}
			if name == "main-roster" && s.exists(&rbacv1.Role{ObjectMeta: s.named("main")}) {
				t.Error("the connector may read the stranger's Secret")
			}
		})
	}
}

func TestLongestNamesGiveValidChildren(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector := &v1alpha1.MatrixConnector{ObjectMeta: s.named(strings.Repeat("c", 63))}
	connector.Spec.Homeserver = v1alpha1.Homeserver{URL: "http://synapse", ServerName: "example.org"}
	connector.Spec.Expose.Appservice = &v1alpha1.Route{Hostname: "push.example.org", Ingress: &v1alpha1.Ingress{}}
	s.create(connector)
	s.waiting(connector, v1alpha1.ReasonPodUnavailable)
	name := "3." + strings.Repeat("a", 61)
	s.waiting(s.agent(name, "connectorRef: {name: "+connector.Name+"}"), v1alpha1.ReasonConnectorUnavailable)
	get[corev1.Secret](s, name+"-matrix-token")
}

func TestLaterConnectorWithAnOverlappingPrefixIsStalled(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first := s.connector("")
	s.ready(first)
	rival := func(name, prefix string) *v1alpha1.MatrixConnector {
		connector := &v1alpha1.MatrixConnector{ObjectMeta: s.named(name), Spec: v1alpha1.MatrixConnectorSpec{
			Homeserver: first.Spec.Homeserver, Appservice: v1alpha1.Appservice{UserPrefix: prefix},
		}}
		s.create(connector)
		return connector
	}
	overlapping, apart := rival("alpha", "_agent_team_"), rival("apart", "_bot_")
	s.contains(s.stalled(overlapping, v1alpha1.ReasonPrefixConflict), s.namespace+"/main")
	s.waiting(apart, v1alpha1.ReasonPodUnavailable)
	s.ready(first)
	if s.exists(&appsv1.Deployment{ObjectMeta: s.named("alpha")}) {
		t.Error("the stalled connector runs")
	}
	s.remove(first)
	s.waiting(overlapping, v1alpha1.ReasonPodUnavailable)
}

func TestPodPassesTheRestrictedLevel(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}
	s.patch(namespace, `metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}`)
	s.ready(s.connector(""))
	pod := &corev1.Pod{ObjectMeta: s.named("probe"), Spec: get[appsv1.Deployment](s, "main").Spec.Template.Spec}
	unsafe := pod.DeepCopy()
	unsafe.Spec.SecurityContext = nil
	s.eventually("the level to be enforced", func() bool {
		return apierrors.IsForbidden(admin.Create(t.Context(), unsafe.DeepCopy(), client.DryRunAll))
	})
	s.must(admin.Create(t.Context(), pod, client.DryRunAll))
	if security := pod.Spec.SecurityContext; security.FSGroup == nil || security.RunAsUser != nil {
		t.Errorf("want a group for the volume and no fixed user, got %+v", security)
	}

	s.patch(namespace, `metadata: {annotations: {openshift.io/sa.scc.supplemental-groups: 1000680000/10000}}`)
	s.eventually("the group to be left to the platform", func() bool {
		return get[appsv1.Deployment](s, "main").Spec.Template.Spec.SecurityContext.FSGroup == nil
	})
}

func TestPodTemplateIsMergedRefusedAndTakenBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector := s.connector(`podTemplate: {spec: {nodeSelector: {disk: ssd}, containers: [{name: connector, image: "mine:2"}]}}`)
	s.ready(connector)
	if pod := get[appsv1.Deployment](s, "main").Spec.Template.Spec; pod.NodeSelector["disk"] != "ssd" || pod.Containers[0].Image != "mine:2" {
		t.Errorf("the pod is %+v", pod)
	}
	s.patch(connector, `spec: {podTemplate: {spec: {nodeSelectr: {disk: ssd}}}}`)
	s.contains(s.stalled(connector, v1alpha1.ReasonPodTemplateInvalid), "nodeSelectr")
	s.expectEvent(connector, corev1.EventTypeWarning, v1alpha1.ReasonPodTemplateInvalid)
	s.patch(connector, `spec: {podTemplate: {spec: {nodeSelectr: null, containers: [{name: conector}]}}}`)
	s.contains(s.stalled(connector, v1alpha1.ReasonChildInvalid), "image: Required value")
	s.patch(connector, `spec: {podTemplate: null}`)
	s.ready(connector)
	if pod := get[appsv1.Deployment](s, "main").Spec.Template.Spec; pod.NodeSelector != nil || pod.Containers[0].Image != "connector:1" {
		t.Errorf("the pod is %+v", pod)
	}
}

func TestUpgradeChangesTheImageAndKeepsSelectorAndRegistration(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector := s.connector("")
	s.ready(connector)
	registration := get[corev1.Secret](s, "main-registration")
	s.stopOperator()
	s.options.ConnectorImage = "connector:2"
	s.startOperator()
	s.eventually("the new image", func() bool {
		return get[appsv1.Deployment](s, "main").Spec.Template.Spec.Containers[0].Image == "connector:2"
	})
	s.ready(connector)
	if selector := get[appsv1.Deployment](s, "main").Spec.Selector.MatchLabels; !maps.Equal(selector, map[string]string{"matrixconnector.dev/connector": "main"}) {
		t.Errorf("the selector is %v, which existing Deployments cannot take", selector)
	}
	if !cmp.Equal(registration.Data, get[corev1.Secret](s, "main-registration").Data) {
		t.Error("the registration changed")
	}
}

func TestConnectorMayReadNoOtherSecret(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.ready(s.connector(""), s.agent("helper", ""))
	ctx, inNamespace := t.Context(), client.InNamespace(s.namespace)
	s.must(s.pod.client.List(ctx, &corev1.SecretList{}, inNamespace, client.MatchingFields{"metadata.name": "main-roster"}))
	for action, err := range map[string]error{
		"list Secrets":     s.pod.client.List(ctx, &corev1.SecretList{}, inNamespace),
		"read a token":     s.pod.client.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: "helper-matrix-token"}, &corev1.Secret{}),
		"write its roster": s.pod.client.Patch(ctx, &corev1.Secret{ObjectMeta: s.named("main-roster")}, client.Merge),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("to %s gave %v", action, err)
		}
	}
}
