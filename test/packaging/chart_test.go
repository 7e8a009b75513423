//go:build packaging

package packaging

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const operator = "Deployment/matrix-system/matrix-operator"

func TestChartAndKustomizeInstallTheSame(t *testing.T) {
	fromChart := render(t)
	fromKustomize := parse(t, output(t, tool(t, "kubectl", "kustomize", root+"config/default")))

	// Helm makes the namespace itself, and has bookkeeping of its own.
	delete(fromKustomize, "Namespace/matrix-system")
	for _, object := range fromChart {
		for _, label := range []string{"app.kubernetes.io/version", "app.kubernetes.io/managed-by"} {
			unstructured.RemoveNestedField(object.Object, "metadata", "labels", label)
			unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "labels", label)
		}
		for _, annotation := range []string{"helm.sh/resource-policy", "argocd.argoproj.io/sync-options"} {
			unstructured.RemoveNestedField(object.Object, "metadata", "annotations", annotation)
		}
	}
	if diff := cmp.Diff(fromKustomize, fromChart); diff != "" {
		t.Errorf("they differ; make generate copies the CRDs and roles (-config/ +chart):\n%s", diff)
	}
}

func TestChartPassesHelmLint(t *testing.T) {
	output(t, tool(t, "helm", "lint", "--strict", chart, everyExtra))
}

func TestChartRendersTheSameBytesTwice(t *testing.T) {
	if !bytes.Equal(output(t, helmTemplate(t, everyExtra)), output(t, helmTemplate(t, everyExtra))) {
		t.Error("two runs of helm template differ")
	}
}

func TestCRDsOutliveTheReleaseAndCanBeLeftOut(t *testing.T) {
	with, without := render(t), render(t, "--set=crds.install=false")
	for _, plural := range []string{"agents", "matrixconnectors"} {
		key := "CustomResourceDefinition/" + plural + ".matrixconnector.dev"
		if with[key] == nil || with[key].GetAnnotations()["helm.sh/resource-policy"] != "keep" {
			t.Errorf("%s is missing, or would go with the release", key)
		}
		if without[key] != nil {
			t.Errorf("%s is there although crds.install is false", key)
		}
	}
}

func TestSelectorNeverChanges(t *testing.T) {
	deployment := typed[appsv1.Deployment](t, render(t, `--set=image.tag=v9,podLabels.app\.kubernetes\.io/name=other`), operator)
	want := map[string]string{"app.kubernetes.io/name": "matrix-operator", "app.kubernetes.io/instance": "matrix-operator"}
	if got := deployment.Spec.Selector.MatchLabels; !maps.Equal(got, want) {
		t.Errorf("the selector is %v, so an upgrade would fail", got)
	}
	if got := deployment.Spec.Template.Labels["app.kubernetes.io/name"]; got != "matrix-operator" {
		t.Errorf("podLabels changed a label of the selector to %q", got)
	}
}

func TestBothImagesMoveTogether(t *testing.T) {
	overlay := t.TempDir()
	base, err := filepath.Abs(root + "config/default")
	must(t, err)
	base, err = filepath.Rel(overlay, base)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte(`
resources: [`+base+`]
images:
  - {name: ghcr.io/matrix-connector/operator, newName: "example.org:5000/mx/operator", newTag: v9}
  - {name: ghcr.io/matrix-connector/connector, newName: "example.org:5000/mx/connector", newTag: v9}
`), 0o600))
	digest := "sha256:" + strings.Repeat("a", 64)

	for name, test := range map[string]struct {
		installed objects
		pin       string
	}{
		"values":          {installed: render(t, "--set=image.registry=example.org:5000/mx,image.tag=v9")},
		"a final slash":   {installed: render(t, "--set=image.registry=example.org:5000/mx/,image.tag=v9")},
		"a digest":        {render(t, "--set=image.registry=example.org:5000/mx,image.tag=v9,image.connectorDigest="+digest), "@" + digest},
		"a kustomization": {installed: parse(t, output(t, tool(t, "kubectl", "kustomize", overlay)))},
	} {
		container := typed[appsv1.Deployment](t, test.installed, operator).Spec.Template.Spec.Containers[0]
		if container.Image != "example.org:5000/mx/operator:v9" || container.Env[0].Value != "example.org:5000/mx/connector:v9"+test.pin {
			t.Errorf("%s: the images are %s and %s", name, container.Image, container.Env[0].Value)
		}
	}
}

func TestWatchingSomeNamespacesGrantsNothingElsewhere(t *testing.T) {
	installed := render(t, "--set-json=watchNamespaces=[\"matrix\",\"123\"]")
	var clusterWide []rbacv1.PolicyRule
	var boundIn []string
	for key, object := range installed {
		switch object.GetKind() {
		case "ClusterRoleBinding":
			role := typed[rbacv1.ClusterRoleBinding](t, installed, key).RoleRef.Name
			clusterWide = append(clusterWide, typed[rbacv1.ClusterRole](t, installed, "ClusterRole/"+role).Rules...)
		case "RoleBinding":
			if typed[rbacv1.RoleBinding](t, installed, key).RoleRef.Kind == "ClusterRole" {
				boundIn = append(boundIn, object.GetNamespace())
			}
		}
	}
	want := []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"get", "list", "watch"}}}
	if diff := cmp.Diff(want, clusterWide); diff != "" {
		t.Errorf("cluster-wide rights (-want +got):\n%s", diff)
	}
	if slices.Sort(boundIn); !slices.Equal(boundIn, []string{"123", "matrix"}) {
		t.Errorf("the role is bound in %v", boundIn)
	}
	args := typed[appsv1.Deployment](t, installed, operator).Spec.Template.Spec.Containers[0].Args
	if !slices.Contains(args, "--watch-namespaces=matrix,123") {
		t.Errorf("the operator's arguments are %v", args)
	}
}

func TestNoRoleHasAWildcardOrCanRaiseItself(t *testing.T) {
	installed := render(t)
	for key, object := range installed {
		if !strings.HasSuffix(object.GetKind(), "Role") {
			continue
		}
		for _, rule := range typed[rbacv1.ClusterRole](t, installed, key).Rules {
			for _, word := range slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs) {
				if slices.Contains([]string{"*", "bind", "escalate", "impersonate"}, word) {
					t.Errorf("%s grants %q", key, word)
				}
			}
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for setting, cause := range map[string]string{
		"watchNamespace={matrix}":           "watchNamespace",
		"watchNamespaces=matrix":            "watchNamespaces",
		"watchNamespaces={Team A}":          "watchNamespaces",
		"image.registry=https://example.io": "registry",
		"image.operatorDigest=abc":          "operatorDigest",
		"logLevel=loud":                     "logLevel",
		"replicas=-1":                       "replicas",
		"alerts.silentAfterSeconds=10m":     "silentAfterSeconds",
		"podMonitor.enable=true":            "enable",
	} {
		message, err := helmTemplate(t, "--set", setting).CombinedOutput()
		if err == nil || !strings.Contains(string(message), cause) {
			t.Errorf("%s: got %v, want a refusal that names %s: %.200s", setting, err, cause, message)
		}
	}
}
