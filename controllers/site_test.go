package controllers_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/yaml"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/controllers"
	"github.com/matrix-connector/operator/internal/world/wait"
)

// site is one test's part of the cluster: a namespace for the connector "main", one for a team, and an operator of both.
type site struct {
	t               testing.TB
	namespace, team string
	options         controllers.Options
	traffic         *traffic
	stopOperator    func()
	// pod stands in for the connector. It acts only while the test waits for something.
	pod fakePod
}

func newSite(t testing.TB, changes ...func(*controllers.Options)) *site {
	name := "t" + strings.ToLower(rand.Text()[:10])
	s := &site{t: t, namespace: name, team: name + "-team", traffic: &traffic{}}
	s.pod = fakePod{site: s}
	s.options = controllers.Options{ConnectorImage: "connector:1", ClusterDomain: "cluster.local", Namespaces: []string{s.namespace, s.team}}
	for _, change := range changes {
		change(&s.options)
	}
	role, user := rbacv1.RoleRef{Kind: "ClusterRole", Name: operatorRole}, []rbacv1.Subject{{Kind: "User", Name: name}}
	for _, namespace := range []string{s.namespace, s.team} {
		s.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
		s.create(&rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: operatorRole}, RoleRef: role, Subjects: user})
	}
	if len(s.options.Namespaces) == 0 {
		s.create(&rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: name}, RoleRef: role, Subjects: user})
	}
	s.startOperator()
	return s
}

// startOperator runs it with the generated role and no more, so that a missing rule fails these tests.
func (s *site) startOperator() {
	restConfig := rest.CopyConfig(adminConfig)
	restConfig.Impersonate = rest.ImpersonationConfig{UserName: s.namespace, Groups: []string{namespaceReaders, "system:authenticated"}}
	restConfig.Wrap(s.traffic.wrap)
	mgr, err := controllers.NewManager(restConfig, manager.Options{
		Metrics:    metrics.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	}, s.options)
	s.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(ctx) }()
	s.stopOperator = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			s.t.Errorf("the operator ended with: %v", err)
		}
	})
	s.t.Cleanup(s.stopOperator)
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name}
}

func (s *site) create(object client.Object) {
	s.t.Helper()
	s.must(admin.Create(s.t.Context(), object))
}

func (s *site) remove(object client.Object) {
	s.t.Helper()
	s.must(admin.Delete(s.t.Context(), object))
}

// patch takes a merge patch in YAML.
func (s *site) patch(object client.Object, patch string) {
	s.t.Helper()
	text, err := yaml.YAMLToJSON([]byte(patch))
	s.must(err)
	s.must(admin.Patch(s.t.Context(), object, client.RawPatch(types.MergePatchType, text)))
}

// connector creates the MatrixConnector "main", with more of its spec given in YAML.
func (s *site) connector(spec string) *v1alpha1.MatrixConnector {
	s.t.Helper()
	connector := &v1alpha1.MatrixConnector{ObjectMeta: s.named("main")}
	connector.Spec.Homeserver = v1alpha1.Homeserver{URL: "http://synapse:8008", ServerName: s.namespace + ".example.org"}
	s.must(yaml.UnmarshalStrict([]byte(spec), &connector.Spec))
	s.create(connector)
	return connector
}

// agent creates an Agent of "main". Its name may begin with "team/".
func (s *site) agent(name, spec string) *v1alpha1.Agent {
	s.t.Helper()
	agent := &v1alpha1.Agent{ObjectMeta: s.named(name)}
	agent.Spec.ConnectorRef.Name = "main"
	if name, inTeam := strings.CutPrefix(name, "team/"); inTeam {
		agent.Namespace, agent.Name, agent.Spec.ConnectorRef.Namespace = s.team, name, s.namespace
	}
	s.must(yaml.UnmarshalStrict([]byte(spec), &agent.Spec))
	s.create(agent)
	return agent
}

func (s *site) bringSecret(name string, data map[string]string) *corev1.Secret {
	s.t.Helper()
	secret := &corev1.Secret{ObjectMeta: s.named(name), StringData: data}
	s.create(secret)
	return secret
}

// get waits for an object of the connector's namespace to exist.
func get[T any, P interface {
	*T
	client.Object
}](s *site, name string) P {
	s.t.Helper()
	object := P(new(T))
	s.until(name+" to exist", func() error {
		return admin.Get(s.t.Context(), client.ObjectKey{Namespace: s.namespace, Name: name}, object)
	})
	return object
}

func (s *site) exists(object client.Object) bool {
	s.t.Helper()
	err := admin.Get(s.t.Context(), client.ObjectKeyFromObject(object), object)
	s.must(client.IgnoreNotFound(err))
	return !apierrors.IsNotFound(err)
}

// token returns what the agent reads in its Secret.
func (s *site) token(agent *v1alpha1.Agent) string {
	s.t.Helper()
	var secret corev1.Secret
	s.must(client.IgnoreNotFound(admin.Get(s.t.Context(), client.ObjectKey{Namespace: agent.Namespace, Name: agent.Status.TokenSecret}, &secret)))
	return string(secret.Data["token"])
}

func (s *site) until(description string, check func() error) {
	s.t.Helper()
	wait.Until(s.t, description, func() error {
		if err := s.pod.step(); err != nil {
			return fmt.Errorf("playing the connector: %w", err)
		}
		return check()
	})
}

func (s *site) eventually(description string, holds func() bool) {
	s.t.Helper()
	s.until(description, func() error {
		if !holds() {
			return errors.New("it did not happen")
		}
		return nil
	})
}

// judge reads a resource again, and returns what Flux would make of it.
func (s *site) judge(resource client.Object) (kstatus.Status, []metav1.Condition) {
	s.t.Helper()
	s.must(admin.Get(s.t.Context(), client.ObjectKeyFromObject(resource), resource))
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(resource)
	s.must(err)
	verdict, err := kstatus.Compute(&unstructured.Unstructured{Object: fields})
	s.must(err)
	if agent, ok := resource.(*v1alpha1.Agent); ok {
		return verdict.Status, agent.Status.Conditions
	}
	return verdict.Status, resource.(*v1alpha1.MatrixConnector).Status.Conditions
}

// expect waits for a verdict and a reason of Ready at this generation, and returns its message.
func (s *site) expect(resource client.Object, want kstatus.Status, reason string) (message string) {
	s.t.Helper()
	s.until(fmt.Sprintf("%s to be %s because of %s", resource.GetName(), want, reason), func() error {
		got, conditions := s.judge(resource)
		ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
		if got != want || ready == nil || ready.Reason != reason || ready.ObservedGeneration != resource.GetGeneration() {
			return fmt.Errorf("it is %s with %+v", got, conditions)
		}
		if (ready.Status == metav1.ConditionTrue) != (got == kstatus.CurrentStatus) {
			s.t.Fatalf("Ready is %s, and kstatus says %s", ready.Status, got)
		}
		message = ready.Message
		return nil
	})
	return message
}

func (s *site) ready(resources ...client.Object) {
	s.t.Helper()
	for _, resource := range resources {
		s.expect(resource, kstatus.CurrentStatus, v1alpha1.ReasonServing)
	}
}

func (s *site) waiting(resource client.Object, reason string) string {
	s.t.Helper()
	return s.expect(resource, kstatus.InProgressStatus, reason)
}

func (s *site) stalled(resource client.Object, reason string) string {
	s.t.Helper()
	return s.expect(resource, kstatus.FailedStatus, reason)
}

// condition waits for a condition other than Ready, and returns its message.
func (s *site) condition(resource client.Object, conditionType string, status metav1.ConditionStatus, reason string) (message string) {
	s.t.Helper()
	s.until(conditionType+" to have the reason "+reason, func() error {
		_, conditions := s.judge(resource)
		found := meta.FindStatusCondition(conditions, conditionType)
		if found == nil || found.Status != status || found.Reason != reason {
			return fmt.Errorf("it is %+v", found)
		}
		message = found.Message
		return nil
	})
	return message
}

func (s *site) expectEvent(resource client.Object, eventType, reason string) {
	s.t.Helper()
	s.until("an event "+reason, func() error {
		var events eventsv1.EventList
		s.must(admin.List(s.t.Context(), &events, client.InNamespace(resource.GetNamespace())))
		for _, event := range events.Items {
			if event.Regarding.UID == resource.GetUID() && event.Type == eventType && event.Reason == reason {
				return nil
			}
		}
		return fmt.Errorf("it is not among %d events", len(events.Items))
	})
}

func (s *site) contains(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("%q is missing from: %s", part, text)
		}
	}
}
