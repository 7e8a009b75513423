// Command matrix-operator turns MatrixConnectors and Agents into running connectors and tokens.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/matrix-connector/operator/controllers"
	"github.com/matrix-connector/operator/internal/version"
)

// gcPercent is below Go's default, since the heap is mostly a cache that seldom changes.
const gcPercent = 70

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if err := newCommand(run).ExecuteContext(ctrl.SetupSignalHandler()); err != nil {
		os.Exit(1)
	}
}

type settings struct {
	operator controllers.Options
	manager  ctrl.Options
	logLevel slog.Level
}

func newCommand(run func(context.Context, settings) error) *cobra.Command {
	var logLevel string
	s := settings{manager: ctrl.Options{
		LeaderElectionID: "matrix-operator.matrixconnector.dev",
		// The process ends with its manager, so a successor need not wait for the lease to run out.
		LeaderElectionReleaseOnCancel: true,
		// These outlast a brief outage of the API server.
		LeaseDuration: new(90 * time.Second),
		RenewDeadline: new(80 * time.Second),
		RetryPeriod:   new(5 * time.Second),
	}}
	command := &cobra.Command{
		Use:          "matrix-operator",
		Short:        "Run the Matrix Connector operator against the cluster of $KUBECONFIG, or the one that it runs in",
		Version:      version.String(),
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := s.logLevel.UnmarshalText([]byte(strings.TrimSpace(logLevel))); err != nil {
				return fmt.Errorf("--log-level must be debug, info, warn or error, not %q", logLevel)
			}
			for i, namespace := range s.operator.Namespaces {
				s.operator.Namespaces[i] = strings.TrimSpace(namespace)
			}
			s.operator.Namespaces = slices.DeleteFunc(s.operator.Namespaces, func(namespace string) bool { return namespace == "" })
			return run(command.Context(), s)
		},
	}
	flags := command.Flags()
	flags.StringVar(&s.operator.ConnectorImage, "connector-image", "ghcr.io/matrix-connector/connector:"+version.String(), "image of connectors whose podTemplate names none")
	flags.StringSliceVar(&s.operator.Namespaces, "watch-namespaces", nil, "namespaces to watch, separated by commas; empty means all")
	flags.StringVar(&s.operator.ClusterDomain, "cluster-domain", "cluster.local", "DNS domain of the cluster's Services")
	flags.BoolVar(&s.manager.LeaderElection, "leader-elect", true, "hold a lease, so that one replica acts at a time")
	flags.StringVar(&s.manager.LeaderElectionNamespace, "leader-election-namespace", "", "namespace of the lease; the pod's own by default")
	flags.StringVar(&s.manager.Metrics.BindAddress, "metrics-bind-address", ":8080", `address of /metrics; "0" turns it off`)
	flags.StringVar(&s.manager.HealthProbeBindAddress, "health-probe-bind-address", ":8081", `address of /healthz and /readyz; "0" turns them off`)
	flags.StringVar(&logLevel, "log-level", "info", "debug, info, warn or error")
	return command
}

func run(ctx context.Context, s settings) error {
	logger := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: s.logLevel}))
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)

	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := controllers.NewManager(config, s.manager, s.operator)
	if err != nil {
		return err
	}
	logger.Info("Starting", "version", version.String(), "connectorImage", s.operator.ConnectorImage, "namespaces", s.operator.Namespaces)
	return mgr.Start(ctx)
}
