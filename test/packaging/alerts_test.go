//go:build packaging

package packaging

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestAlertsFireWhenTheyShouldAndOnlyThen(t *testing.T) {
	rules, err := yaml.Marshal(render(t, everyExtra)["PrometheusRule/matrix-system/matrix-operator"].Object["spec"])
	must(t, err)
	cases, err := os.ReadFile("testdata/alerts.yaml")
	must(t, err)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(rules), -1) {
		if !strings.Contains(string(cases), "alertname: "+alert[1]+"\n") {
			t.Errorf("%s has no case", alert[1])
		}
	}
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), rules, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "cases.yaml"), cases, 0o600))
	output(t, tool(t, "promtool", "test", "rules", filepath.Join(dir, "cases.yaml")))
}

func TestAlertsDashboardHasValidQueries(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	configMap := typed[corev1.ConfigMap](t, render(t, everyExtra), "ConfigMap/matrix-system/matrix-operator-dashboard")
	must(t, json.Unmarshal([]byte(configMap.Data["matrix-connector.json"]), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d, expr: %q}\n", i, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	must(t, os.WriteFile(file, []byte(rules), 0o600))
	output(t, tool(t, "promtool", "check", "rules", file))
}
