// Command reference writes the reference page from the CRDs, which are generated from the Go types.
//
//	reference PAGE CRD...
package main

import (
	"bytes"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const header = `<!-- Written by make generate from api/v1alpha1. Do not edit. -->

# Resource reference

` + "`kubectl explain` shows the same text. [Conditions](conditions.md) lists the reasons in `status.conditions`.\n"

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: reference PAGE CRD...")
	}
	page := bytes.NewBufferString(header)
	for _, path := range os.Args[2:] {
		if err := describeFile(page, path); err != nil {
			log.Fatalf("%s: %v", path, err)
		}
	}
	if err := os.WriteFile(os.Args[1], page.Bytes(), 0o644); err != nil {
		log.Fatal(err)
	}
}

func describeFile(page *bytes.Buffer, path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return err
	}
	version, names := crd.Spec.Versions[0], crd.Spec.Names
	root := version.Schema.OpenAPIV3Schema
	fmt.Fprintf(page, "\n## %s\n\n%s\n\n`apiVersion: %s/%s`, short name `%s`.\n", names.Kind, root.Description, crd.Spec.Group, version.Name, names.ShortNames[0])
	for _, rule := range root.XValidations {
		fmt.Fprintf(page, "Its %s.\n", rule.Message)
	}
	for _, part := range []string{"spec", "status"} {
		fmt.Fprintf(page, "\n| Field of `%s` | Type | Default | Meaning |\n|---|---|---|---|\n", part)
		describeFields(page, "", root.Properties[part])
	}
	return nil
}

// Kubernetes documents the insides of these.
var opaque = []string{"conditions", "selector"}

func describeFields(page *bytes.Buffer, prefix string, object apiextensionsv1.JSONSchemaProps) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		field, fallback := object.Properties[name], ""
		switch {
		case slices.Contains(object.Required, name):
			fallback = "required"
		case field.Default != nil && field.Type != "object":
			fallback = "`" + strings.ReplaceAll(string(field.Default.Raw), ",", ", ") + "`"
		}
		meaning, inner, path := field.Description, field, prefix+name
		if field.Items != nil {
			inner, path = *field.Items.Schema, path+"[]"
			if inner.Type == "string" {
				meaning += " " + inner.Description
			}
		}
		fmt.Fprintf(page, "| `%s%s` | %s | %s | %s |\n", prefix, name, typeOf(field), fallback, strings.Join(strings.Fields(meaning), " "))
		if !slices.Contains(opaque, name) {
			describeFields(page, path+".", inner)
		}
	}
}

func typeOf(field apiextensionsv1.JSONSchemaProps) string {
	switch {
	case field.Items != nil && field.MaxItems != nil:
		return fmt.Sprintf("list (at most %d) of %s", *field.MaxItems, typeOf(*field.Items.Schema))
	case field.Items != nil:
		return "list of " + typeOf(*field.Items.Schema)
	case field.AdditionalProperties != nil:
		return "map of " + typeOf(*field.AdditionalProperties.Schema)
	case len(field.Enum) > 0:
		var values []string
		for _, value := range field.Enum {
			values = append(values, "`"+strings.Trim(string(value.Raw), `"`)+"`")
		}
		return strings.Join(values, ", ")
	default:
		return field.Type
	}
}
