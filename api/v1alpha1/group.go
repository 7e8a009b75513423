// Package v1alpha1 holds the two resources of Matrix Connector: MatrixConnector and Agent.
//
// +kubebuilder:object:generate=true
// +groupName=matrixconnector.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of both resources.
var GroupVersion = schema.GroupVersion{Group: "matrixconnector.dev", Version: "v1alpha1"}

// AddToScheme registers both resources.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &MatrixConnector{}, &MatrixConnectorList{}, &Agent{}, &AgentList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
