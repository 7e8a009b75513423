package controllers

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestKubectlsCopyOfASecretIsNotCached(t *testing.T) {
	secret := metadataOf("Secret")
	secret.ObjectMeta = metav1.ObjectMeta{Namespace: "other", Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: `{"data":"…"}`}}
	if cached, err := keepIdentity(secret); err != nil || cached.(metav1.Object).GetAnnotations() != nil {
		t.Errorf("cached %+v, %v", cached, err)
	}
}
