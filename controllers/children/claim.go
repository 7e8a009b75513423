package children

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/matrix-connector/operator/api/v1alpha1"
)

// ClaimName returns the name of the connector's volume claim.
func ClaimName(c *v1alpha1.MatrixConnector) string { return c.Name + "-data" }

// Claim returns the connector's volume claim. An existing one, which an earlier MatrixConnector may
// have left, keeps what a claim cannot change, and never shrinks. If there is none, existing is empty.
func Claim(c *v1alpha1.MatrixConnector, existing *corev1.PersistentVolumeClaim, size resource.Quantity) *corev1.PersistentVolumeClaim {
	spec := corev1.PersistentVolumeClaimSpec{
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		StorageClassName: c.Spec.Storage.StorageClassName,
	}
	if existing.UID != "" {
		spec.AccessModes, spec.StorageClassName = existing.Spec.AccessModes, existing.Spec.StorageClassName
	}
	if held := existing.Spec.Resources.Requests.Storage(); held.Cmp(size) >= 0 {
		size = *held
	}
	spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: size}
	return &corev1.PersistentVolumeClaim{ObjectMeta: reclaimable(c, ClaimName(c)), Spec: spec}
}
