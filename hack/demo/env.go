package main

import (
	"fmt"
	"os"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/matrix-connector/operator/internal/world/homeserver"
	"github.com/matrix-connector/operator/internal/world/process"
)

// writeEnv writes .demo/env, whole or not at all, since scripts wait for it to appear.
func (d *demo) writeEnv() error {
	if err := d.setDefaultNamespace(); err != nil {
		return err
	}
	var env strings.Builder
	fmt.Fprintf(&env, "export PATH=%s:\"$PATH\"\n", process.Quote(d.world.Bin))
	for _, variable := range [][2]string{
		{"KUBECONFIG", d.world.Kubeconfig},
		{"NAMESPACE", d.connector.Namespace},
		{"CONNECTOR", d.connector.Name},
		{"CONNECTOR_PID_FILE", d.pod.PIDFile},
		{"CONNECTOR_LOG", d.pod.Log},
		{"MCP_URL", d.pod.MCPURL},
		{"HOMESERVER_URL", d.homeserver.URL},
		{"SERVER_NAME", homeserver.ServerName},
		{"ROOM_ID", d.room.String()},
		{"USER_ID", d.alice.UserID},
		{"USER_TOKEN", d.alice.Token},
		{"USER_PASSWORD", d.alice.Password},
		// The commands of matrix-connector read these three.
		{"MATRIX_CONNECTOR_SOCKET", d.pod.Socket},
		{"MATRIX_MCP_URL", d.pod.MCPURL},
		{"MATRIX_MCP_TOKEN", d.token},
	} {
		fmt.Fprintf(&env, "export %s=%s\n", variable[0], process.Quote(variable[1]))
	}
	if err := os.WriteFile(d.envFile+".new", []byte(env.String()), 0o600); err != nil {
		return err
	}
	return os.Rename(d.envFile+".new", d.envFile)
}

// setDefaultNamespace spares the user kubectl's --namespace.
func (d *demo) setDefaultNamespace() error {
	config, err := clientcmd.LoadFromFile(d.world.Kubeconfig)
	if err != nil {
		return err
	}
	config.Contexts[config.CurrentContext].Namespace = d.connector.Namespace
	return clientcmd.WriteToFile(*config, d.world.Kubeconfig)
}
