package controllers_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/roster"
)

func readFiles(t *testing.T, pattern string) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no files match %s: %v", pattern, err)
	}
	files := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		files[filepath.Base(path)] = string(text)
	}
	return files
}

// emptyNamespace returns a namespace that no operator watches.
func emptyNamespace(t *testing.T) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "empty-"}}
	if err := admin.Create(t.Context(), namespace); err != nil {
		t.Fatal(err)
	}
	return namespace.Name
}

// applyManifest creates or patches, as kubectl apply does.
func applyManifest(t *testing.T, namespace, manifest string) (*unstructured.Unstructured, error) {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
		t.Fatal(err)
	}
	object.SetNamespace(namespace)
	err := admin.Create(t.Context(), object, client.FieldValidation(metav1.FieldValidationStrict))
	if apierrors.IsAlreadyExists(err) {
		err = admin.Patch(t.Context(), object, client.Merge)
	}
	return object, err
}

func TestInvalidExamplesAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	namespace := emptyNamespace(t)
	for name, text := range readFiles(t, "../hack/invalid-examples/*.yaml") {
		t.Run(name, func(t *testing.T) {
			header, _, _ := strings.Cut(text, "\n")
			cause, found := strings.CutPrefix(header, "# Refused: ")
			if !found {
				t.Fatal(`the first line must be "# Refused: <words of the message>"`)
			}
			if valid, change, twoSteps := strings.Cut(text, "---\n"); twoSteps {
				if _, err := applyManifest(t, namespace, valid); err != nil {
					t.Fatalf("the first document is refused: %v", err)
				}
				text = change
			}
			_, err := applyManifest(t, namespace, text)
			if !apierrors.IsInvalid(err) || !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(cause)) {
				t.Errorf("got %v, want a refusal with %q", err, cause)
			}
		})
	}
}

func TestValidManifestsAreAcceptedAndNeverCurrentUnseen(t *testing.T) {
	t.Parallel()
	manifests := readFiles(t, "testdata/valid/*.yaml")
	for name, text := range readFiles(t, "../config/samples/*.yaml") {
		if name != "kustomization.yaml" {
			manifests[name] = text
		}
	}
	manifests["every tool"] = `{apiVersion: matrixconnector.dev/v1alpha1, kind: Agent, metadata: {name: tools},
  spec: {connectorRef: {name: main}, tools: [` + strings.Join(roster.Tools(), ",") + `]}}`

	namespace := emptyNamespace(t)
	for name, text := range manifests {
		object, err := applyManifest(t, namespace, text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if verdict, err := kstatus.Compute(object); err != nil || verdict.Status != kstatus.InProgressStatus {
			t.Errorf("%s: before an operator has seen it, kstatus says %+v, %v", name, verdict, err)
		}
	}
	// One object that the Go types cannot hold would stop the operator's watch of them all.
	for _, list := range []client.ObjectList{&v1alpha1.AgentList{}, &v1alpha1.MatrixConnectorList{}} {
		if err := admin.List(t.Context(), list, client.InNamespace(namespace)); err != nil {
			t.Error(err)
		}
	}
}

func TestCRDsFitTheAnnotationOfClientSideApply(t *testing.T) {
	for name, text := range readFiles(t, "../config/crd/bases/*.yaml") {
		if len(text) >= 262144 {
			t.Errorf("%s has %d bytes", name, len(text))
		}
	}
}
