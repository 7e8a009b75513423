//go:build fixture

package compat_test

import (
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/backup"
	"github.com/matrix-connector/operator/connector/policy"
	"github.com/matrix-connector/operator/connector/roster"
	"github.com/matrix-connector/operator/connector/store"
	"github.com/matrix-connector/operator/internal/world/worldtest"
)

var into = flag.String("into", "", "the folder to write a fixture into")

// TestWriteFixture records what this version stores:
//
//	go test -tags goolm,fixture ./test/compat -run WriteFixture -into testdata/format-N
func TestWriteFixture(t *testing.T) {
	if *into == "" {
		t.Fatal("name a folder with -into")
	}
	must(t, os.MkdirAll(filepath.Join(*into, "volume"), 0o755))
	write := func(name string, content []byte) { must(t, os.WriteFile(filepath.Join(*into, name), content, 0o644)) }

	site := worldtest.Exclusive(t)
	// An agent that people may invite has an encryption device.
	chat := site.NewChat(t, v1alpha1.AgentSpec{InvitesFrom: []v1alpha1.Principal{"@*:example.org"}})
	question := chat.Deliver(t, "answered")
	answer := worldtest.Call[agent.ReplyResult](t, chat.Agent, roster.ToolReply, agent.ReplyArgs{Sequence: question.Sequence, Text: "yes", Ack: true})
	chat.Deliver(t, "pending")
	chat.Say(t, "pending, with a mention: ünïcödé 🎄", chat.Agent.UserID)
	chat.Agent.WaitForText(t, "pending, with a mention: ünïcödé 🎄")

	var secret corev1.Secret
	var configMap corev1.ConfigMap
	site.Get(t, worldtest.ConnectorName+"-roster", &secret)
	site.Get(t, worldtest.ConnectorName+"-report", &configMap)
	write(roster.RosterKey, secret.Data[roster.RosterKey])
	write(roster.ReportKey, configMap.BinaryData[roster.ReportKey])

	site.InterceptRequests(worldtest.Answer(http.StatusBadGateway, ""))
	chat.Agent.Send(t, chat.Room, "still **queued**")
	told, err := json.MarshalIndent(contents{
		Users: policy.Users{ServerName: "example.org", Prefix: "_agent_", Namespace: site.Namespace},
		Agent: chat.Agent.ID, Room: chat.Room, Cursor: chat.Agent.Cursor(t), Pending: chat.Agent.Pending(t),
		Answered: question.EventID, Answer: answer.EventID, Queued: "still **queued**",
	}, "", "  ")
	must(t, err)
	write("contents.json", append(told, '\n'))
	write("backup.tar.gz", []byte(site.Exec(t, "backup")))

	site.Stop(t)
	for _, name := range []string{store.FileName, backup.KeyFileName} {
		content, err := os.ReadFile(filepath.Join(site.Pod.DataDir, name))
		must(t, err)
		write(filepath.Join("volume", name), content)
	}
}
