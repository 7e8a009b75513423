package kind

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// Diagnose returns what someone would look at first after a failure. It shows no Secret.
func (c *Cluster) Diagnose() string {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	var report strings.Builder
	for _, command := range []string{
		"get pods,persistentvolumeclaims --all-namespaces",
		"get matrix --all-namespaces --output wide",
		"events --all-namespaces --types Warning",
		"logs --namespace " + OperatorNamespace + " --selector app.kubernetes.io/name --tail 40",
		"logs --namespace " + Namespace + " --selector app.kubernetes.io/name --tail 60",
		"logs --namespace " + Namespace + " --selector app.kubernetes.io/name --tail 20 --previous",
		"logs --namespace " + Namespace + " --selector app --tail 20 --prefix --ignore-errors",
	} {
		output, err := c.Kubectl(ctx, nil, strings.Fields(command)...)
		fmt.Fprintf(&report, "\n$ kubectl %s\n%s", command, output)
		if err != nil {
			fmt.Fprintln(&report, err)
		}
	}
	return report.String()
}
