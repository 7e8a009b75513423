// Package children holds pure functions from a resource to the objects that it owns.
package children

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/matrix-connector/operator/api/v1alpha1"
)

// Children carry these labels and inherit none. In particular they lack app.kubernetes.io/instance,
// by which Argo CD would take them for its own and prune them.
const (
	// ManagedByLabel has the value Manager on every child. The operator caches no other objects of their kinds.
	ManagedByLabel = "app.kubernetes.io/managed-by"
	// ConnectorLabel names the MatrixConnector of a child or a pod.
	ConnectorLabel = "matrixconnector.dev/connector"
	// AgentLabel names the Agent of a token Secret.
	AgentLabel = "matrixconnector.dev/agent"

	// Manager is the operator's name in labels, managed fields and events.
	Manager = "matrix-operator"
)

// Owner is a resource that has children.
type Owner struct {
	metav1.Object
	Kind  string
	Label string
}

// OfConnector returns a MatrixConnector as an owner.
func OfConnector(c *v1alpha1.MatrixConnector) Owner {
	return Owner{Object: c, Kind: "MatrixConnector", Label: ConnectorLabel}
}

// OfAgent returns an Agent as an owner.
func OfAgent(a *v1alpha1.Agent) Owner { return Owner{Object: a, Kind: "Agent", Label: AgentLabel} }

// Owns reports whether an object is a child of this resource or of an earlier one of its name.
// A child that was retained, or restored from a backup, has no controller and is known by its label.
func (o Owner) Owns(object metav1.Object) bool {
	if controller := metav1.GetControllerOfNoCopy(object); controller != nil {
		return controller.APIVersion == v1alpha1.GroupVersion.String() && controller.Kind == o.Kind && controller.Name == o.GetName()
	}
	return object.GetLabels()[o.Label] == o.GetName()
}

func (o Owner) child(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:      name,
		Namespace: o.GetNamespace(),
		Labels:    map[string]string{ManagedByLabel: Manager, o.Label: o.GetName()},
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: o.Kind, Name: o.GetName(), UID: o.GetUID(), Controller: new(true),
		}},
	}
}

// reclaimable is the metadata of a child that can outlive its MatrixConnector.
func reclaimable(c *v1alpha1.MatrixConnector, name string) metav1.ObjectMeta {
	metadata := OfConnector(c).child(name)
	if c.Spec.Storage.ReclaimPolicy != v1alpha1.ReclaimDelete {
		metadata.OwnerReferences = nil
	}
	return metadata
}

// templated adds a template's entries to a Secret's metadata. Ours win.
func templated(metadata metav1.ObjectMeta, template v1alpha1.SecretTemplate) metav1.ObjectMeta {
	metadata.Labels = overlay(template.Labels, metadata.Labels)
	metadata.Annotations = overlay(template.Annotations, metadata.Annotations)
	return metadata
}

func overlay(below, above map[string]string) map[string]string {
	merged := make(map[string]string, len(below)+len(above))
	maps.Copy(merged, below)
	maps.Copy(merged, above)
	return merged
}

// Fingerprint returns a short hash of the JSON form of API values.
func Fingerprint(values ...any) string {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(values); err != nil {
		panic(fmt.Sprintf("an API value has no JSON form: %v", err))
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
