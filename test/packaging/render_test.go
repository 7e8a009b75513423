//go:build packaging

// Package packaging tests what an admin installs from: the chart, config/ and the docs' manifests.
// Run it with make test-packaging and make test-alerts.
package packaging

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const (
	root  = "../../"
	chart = root + "charts/matrix-operator"

	everyExtra = "--set=podMonitor.enabled=true,alerts.enabled=true,dashboard.enabled=true"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tool prefers the program that the Makefile chose to the one on PATH.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), cmp.Or(os.Getenv(strings.ToUpper(name)), name), args...)
}

func output(t *testing.T, command *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, stdout, &stderr)
	}
	return stdout
}

func helmTemplate(t *testing.T, flags ...string) *exec.Cmd {
	return tool(t, "helm", append([]string{"template", "matrix-operator", chart, "--namespace=matrix-system"}, flags...)...)
}

// objects is keyed by Kind/name, or Kind/namespace/name.
type objects map[string]*unstructured.Unstructured

func render(t *testing.T, flags ...string) objects {
	t.Helper()
	return parse(t, output(t, helmTemplate(t, flags...)))
}

func parse(t *testing.T, manifests []byte) objects {
	t.Helper()
	parsed := objects{}
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifests), 4096)
	for {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return parsed
		}
		must(t, err)
		if len(object.Object) > 0 {
			key := object.GetKind() + "/" + object.GetNamespace() + "/" + object.GetName()
			parsed[strings.Replace(key, "//", "/", 1)] = object
		}
	}
}

func typed[T any](t *testing.T, from objects, key string) T {
	t.Helper()
	object, found := from[key]
	if !found {
		t.Fatalf("%s is missing", key)
	}
	var result T
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &result))
	return result
}
