package controllers_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/matrix-connector/operator/api/v1alpha1"
)

// This API server has no garbage collector, so the test does its work.
func TestPrunedConnectorGetsItsVolumeAndRegistrationBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector, agent := s.connector(`storage: {size: 2Gi, storageClassName: fast}`), s.agent("helper", "")
	s.ready(connector, agent)
	claim, registration, token := get[corev1.PersistentVolumeClaim](s, "main-data"), get[corev1.Secret](s, "main-registration"), s.token(agent)

	s.remove(connector)
	s.waiting(agent, v1alpha1.ReasonConnectorNotFound)
	var kept []string
	s.pod.down = true
	for _, child := range s.childrenOfMain() {
		if metav1.IsControlledBy(child, connector) {
			s.remove(child)
		} else {
			kept = append(kept, child.GetName())
		}
	}
	if !slices.Equal(kept, []string{"main-data", "main-registration"}) {
		t.Errorf("kept %v", kept)
	}

	s.pod.down = false
	s.ready(s.connector(""), agent)
	if again := get[corev1.PersistentVolumeClaim](s, "main-data"); again.UID != claim.UID || !cmp.Equal(again.Spec, claim.Spec) {
		t.Errorf("the claim changed: %s", cmp.Diff(claim, again))
	}
	if !cmp.Equal(get[corev1.Secret](s, "main-registration").Data, registration.Data) || !s.pod.accepts(token) {
		t.Error("the registration or the agent's token changed")
	}
}

func TestReclaimPolicyCanBeChangedBothWays(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	connector := s.connector("")
	for _, policy := range []string{"Delete", "Retain"} {
		s.patch(connector, "spec: {storage: {reclaimPolicy: "+policy+"}}")
		s.ready(connector)
		for _, child := range []metav1.Object{get[corev1.PersistentVolumeClaim](s, "main-data"), get[corev1.Secret](s, "main-registration")} {
			if owned := metav1.IsControlledBy(child, connector); owned != (policy == "Delete") {
				t.Errorf("with %s, %s being owned is %t", policy, child.GetName(), owned)
			}
		}
	}
}

func TestClaimGrowsOnceItCanAndWarnsUntilThen(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.create(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}, Provisioner: "example.org/disk", AllowVolumeExpansion: new(true)})
	connector := s.connector("storage: {storageClassName: " + s.namespace + "}")
	s.ready(connector)

	s.patch(connector, `spec: {storage: {size: 3Gi}}`)
	s.condition(connector, v1alpha1.ConditionDegraded, metav1.ConditionTrue, v1alpha1.ReasonVolumeNotResized)
	s.ready(connector)

	claim := get[corev1.PersistentVolumeClaim](s, "main-data")
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: claim.Spec.Resources.Requests}
	s.must(admin.Status().Update(t.Context(), claim))
	s.eventually("the claim to grow", func() bool {
		return get[corev1.PersistentVolumeClaim](s, "main-data").Spec.Resources.Requests.Storage().String() == "3Gi"
	})
}
