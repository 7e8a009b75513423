package kind

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"maunium.net/go/mautrix"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/internal/world/homeserver"
)

// The names of what Install makes.
const (
	Chart             = "charts/matrix-operator"
	Operator          = "matrix-operator"
	OperatorNamespace = "matrix-system"
	Namespace         = "matrix"
	Connector         = "main"
	// Helper is the sample Agent, and the pod that runs the example agent as it.
	Helper = "helper"
	// Label marks the namespaces that Reset deletes, beside the operator's.
	Label = "matrixconnector.dev/disposable"
)

// Installation is the product at work, with a homeserver and one person.
type Installation struct {
	Homeserver *homeserver.Server
	Alice      *homeserver.Person
	// Room is the sample Agent's room, which anyone may join.
	Room string
}

// Reset removes all that an earlier run has left.
func (c *Cluster) Reset(ctx context.Context) error {
	if err := c.Helm(ctx, "uninstall", "--ignore-not-found"); err != nil {
		return err
	}
	for _, what := range [][]string{
		{"namespace", "--selector", Label},
		{"namespace", OperatorNamespace},
		{"crd", "agents.matrixconnector.dev", "matrixconnectors.matrixconnector.dev"},
	} {
		if _, err := c.Kubectl(ctx, nil, append([]string{"delete", "--ignore-not-found"}, what...)...); err != nil {
			return err
		}
	}
	return nil
}

// CreateNamespace makes a namespace that refuses pods below the restricted level.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	labels := map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}
	if name != OperatorNamespace {
		labels[Label] = "true"
	}
	return c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
}

// Install goes from any state of the cluster to an agent that is ready to answer, and says what it
// is doing. The homeserver stays in reach until ctx ends.
func (c *Cluster) Install(ctx context.Context, say func(string)) (*Installation, error) {
	var installation Installation
	for _, step := range []struct {
		title string
		run   func(context.Context, *Installation) error
	}{
		{"Removing what an earlier run left.", func(ctx context.Context, _ *Installation) error { return c.Reset(ctx) }},
		{"Installing the chart.", c.installChart},
		{"Applying the samples, a homeserver and the example agent.", c.applySamples},
		{"Waiting for the homeserver, which starts once it can mount the registration.", c.openRoom},
		{"Waiting for both resources to turn Ready.", c.awaitSamples},
	} {
		say(step.title)
		if err := step.run(ctx, &installation); err != nil {
			return nil, err
		}
	}
	return &installation, nil
}

func (c *Cluster) installChart(ctx context.Context, _ *Installation) error {
	if err := c.CreateNamespace(ctx, OperatorNamespace); err != nil {
		return err
	}
	return c.Helm(ctx, "install", Chart, "--set-string", "image.tag="+c.Version)
}

func (c *Cluster) applySamples(ctx context.Context, installation *Installation) error {
	if err := c.CreateNamespace(ctx, Namespace); err != nil {
		return err
	}
	url, err := c.Forward(ctx, Namespace, "app=dendrite", 8008)
	if err != nil {
		return err
	}
	server, files, err := homeserver.Remote(url)
	if err != nil {
		return err
	}
	installation.Homeserver = server
	if err := c.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "dendrite"}, Data: files}); err != nil {
		return err
	}
	// A pod is refused until its namespace has been given the default ServiceAccount.
	return Poll(ctx, func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, nil, "apply", "-k", "hack/kind")
		return err
	})
}

func (c *Cluster) openRoom(ctx context.Context, installation *Installation) error {
	if err := c.AwaitCurrent(ctx, "apps/v1", "Deployment", Namespace, "dendrite"); err != nil {
		return err
	}
	err := Poll(ctx, func(ctx context.Context) error {
		_, err := Get(ctx, installation.Homeserver.URL+"/_matrix/client/versions")
		return err
	})
	if err != nil {
		return err
	}
	if installation.Alice, err = installation.Homeserver.SignUp(ctx, "alice"); err != nil {
		return err
	}
	// A port-forward can drop any one connection. A message keeps its transaction id when it is repeated.
	installation.Alice.Client.DefaultHTTPRetries = 4
	room, err := installation.Alice.Client.CreateRoom(ctx, &mautrix.ReqCreateRoom{Preset: "public_chat", RoomAliasName: "ops"})
	if err != nil {
		return err
	}
	installation.Room = room.RoomID.String()
	// The Agent comes after its room, so that Ready also means that it has joined.
	_, err = c.Kubectl(ctx, nil, "apply", "-f", "config/samples/agent.yaml")
	return err
}

func (c *Cluster) awaitSamples(ctx context.Context, _ *Installation) error {
	if err := c.AwaitConnector(ctx); err != nil {
		return err
	}
	return c.AwaitAgent(ctx, Namespace, Helper)
}

// AwaitConnector waits until kstatus calls the MatrixConnector current.
func (c *Cluster) AwaitConnector(ctx context.Context) error {
	return c.AwaitCurrent(ctx, v1alpha1.GroupVersion.String(), "MatrixConnector", Namespace, Connector)
}

// AwaitAgent waits until kstatus calls an Agent current.
func (c *Cluster) AwaitAgent(ctx context.Context, namespace, name string) error {
	return c.AwaitCurrent(ctx, v1alpha1.GroupVersion.String(), "Agent", namespace, name)
}

// AwaitCurrent waits for an object as Flux would.
func (c *Cluster) AwaitCurrent(ctx context.Context, apiVersion, kind, namespace, name string) error {
	return Poll(ctx, func(ctx context.Context) error {
		object := &unstructured.Unstructured{}
		object.SetAPIVersion(apiVersion)
		object.SetKind(kind)
		if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil {
			return err
		}
		verdict, err := status.Compute(object)
		if err == nil && verdict.Status != status.CurrentStatus {
			return fmt.Errorf("%s %s/%s is %s: %s", kind, namespace, name, verdict.Status, verdict.Message)
		}
		return err
	})
}
