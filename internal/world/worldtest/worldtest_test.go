package worldtest

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCrashInAnyLogFailsTheRun(t *testing.T) {
	for line, crashed := range map[string]bool{
		`{"level":"INFO","msg":"Serving"}`:                  false,
		"WARNING: DATA RACE":                                true,
		"panic: runtime error: index out of range":          true,
		"fatal error: concurrent map writes":                true,
		`{"level":"ERROR","msg":"An MCP request panicked"}`: true,
		`{"level":"ERROR","msg":"Observed a panic"}`:        true,
	} {
		for _, guilty := range []string{"operator.log", "pods/site/main/connector.log"} {
			dir := t.TempDir()
			must(t, os.MkdirAll(filepath.Join(dir, "pods/site/main"), 0o700))
			must(t, os.WriteFile(filepath.Join(dir, "operator.log"), nil, 0o600))
			must(t, os.WriteFile(filepath.Join(dir, guilty), []byte("first line\n"+line+"\n"), 0o600))
			if err := findCrashes(dir); (err != nil) != crashed {
				t.Errorf("%s in %s gave %v", line, guilty, err)
			}
		}
	}
}
