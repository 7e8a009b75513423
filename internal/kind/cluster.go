// Package kind installs the product on the kind cluster that the Makefile has prepared,
// with Helm and kubectl as an admin would. The demo and the end-to-end suite share it.
package kind

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/internal/world/process"
)

// limit is how long any one step may take. It allows for a node that is emulated.
const limit = 6 * time.Minute

// Cluster is a kind cluster that has the images.
type Cluster struct {
	client.Client
	// Kubeconfig is a file that names this cluster alone.
	Kubeconfig string
	// Version is the images' tag.
	Version string
	// Checkout is the root of the repository, and where commands run.
	Checkout string

	config *rest.Config
	core   *kubernetes.Clientset
}

// Open connects to the cluster. It never falls back on the user's own kubeconfig, since Reset deletes things.
func Open(ctx context.Context) (*Cluster, error) {
	c := &Cluster{Kubeconfig: os.Getenv("KIND_KUBECONFIG"), Version: os.Getenv("KIND_VERSION")}
	if c.Kubeconfig == "" || c.Version == "" {
		return nil, errors.New("there is no cluster: start this by make test-e2e or make demo-kind")
	}
	var err error
	if c.Checkout, err = process.Checkout(ctx); err != nil {
		return nil, err
	}
	if c.config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return nil, err
	}
	c.config.QPS = -1
	if c.core, err = kubernetes.NewForConfig(c.config); err != nil {
		return nil, err
	}
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	c.Client, err = client.New(c.config, client.Options{Scheme: kinds})
	return c, err
}

// Kubectl runs kubectl and returns its standard output.
func (c *Cluster) Kubectl(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	return c.run(ctx, "kubectl", input, args)
}

// Helm runs helm on the operator's release.
func (c *Cluster) Helm(ctx context.Context, verb string, args ...string) error {
	release := []string{verb, Operator, "--namespace", OperatorNamespace, "--wait", "--timeout", limit.String()}
	_, err := c.run(ctx, "helm", nil, append(release, args...))
	return err
}

func (c *Cluster) run(ctx context.Context, program string, input []byte, args []string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, limit+time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, cmp.Or(os.Getenv(strings.ToUpper(program)), program), args...)
	var stderr bytes.Buffer
	command.Dir, command.Stdin, command.Stderr = c.Checkout, bytes.NewReader(input), &stderr
	command.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig)
	stdout, err := command.Output()
	if err != nil {
		return stdout, fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout, nil
}

// Poll calls check until it returns nil. When time runs out, it returns the last error.
func Poll(ctx context.Context, check func(context.Context) error) error {
	for deadline := time.Now().Add(limit); ; {
		// A connection to a pod that has gone may hang instead of failing.
		attempt, cancel := context.WithTimeout(ctx, time.Minute)
		err := check(attempt)
		cancel()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
}
