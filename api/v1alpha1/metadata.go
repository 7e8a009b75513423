package v1alpha1

// RotateAnnotation on an Agent asks for a new generated token each time that it gets a new value.
const RotateAnnotation = "matrixconnector.dev/rotate"

// ObjectName is the name of an object in the same namespace. Empty means none.
//
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:XValidation:rule="self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$')",message="must be an object's name: lower-case letters, digits, '-' and '.'"
type ObjectName string

// SecretTemplate is metadata for a Secret that the operator writes.
type SecretTemplate struct {
	// Labels to add to the Secret.
	// +optional
	// +kubebuilder:validation:MaxProperties=32
	Labels map[string]string `json:"labels,omitempty"`

	// Annotations to add to the Secret, such as those of a tool that copies it or restarts its users.
	// +optional
	// +kubebuilder:validation:MaxProperties=32
	Annotations map[string]string `json:"annotations,omitempty"`
}
