package ops

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/internal/world/process"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

func TestExampleAgentAnswersOnceThroughAKillAndARotation(t *testing.T) {
	site := worldtest.Exclusive(t)
	chat := site.NewChat(t, v1alpha1.AgentSpec{Token: v1alpha1.Token{Overlap: &metav1.Duration{}}})
	dir := t.TempDir()
	program, tokenFile := filepath.Join(dir, "agent"), filepath.Join(dir, "token")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", program, "../../examples/agent").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	ask := func(question string) {
		t.Helper()
		if err := os.WriteFile(tokenFile, []byte(chat.Agent.Token+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		chat.Say(t, question)
		chat.Person.WaitForText(t, chat.Room, "You said: "+question)
	}
	example, err := process.Start(process.Spec{
		Program: program, Args: []string{"--token-file", tokenFile}, Env: []string{"MATRIX_MCP_URL=" + site.Pod.MCPURL}, Log: program + ".log",
	})
	if err != nil {
		t.Fatal(err)
	}
	defer example.Kill()

	ask("one")
	site.Kill()
	site.Start(t)
	ask("two")
	rotate(t, chat.Agent)
	ask("three")
	chat.WantAnswers(t, "Hello, Alice. You said: one", "Hello, Alice. You said: two", "Hello, Alice. You said: three")
}
