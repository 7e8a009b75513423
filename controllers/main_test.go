package controllers_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	builtin "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/matrix-connector/operator/api/v1alpha1"
	"github.com/matrix-connector/operator/internal/world/process"
)

// The tests share one API server. Each has namespaces and an operator of its own.
var (
	adminConfig *rest.Config
	admin       client.Client
)

const (
	operatorRole = "matrix-operator"
	// An operator of some namespaces has the role in those, and this one right beyond them.
	namespaceReaders = "namespace-readers"
)

func TestMain(m *testing.M) {
	if err := withAPIServer(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withAPIServer(m *testing.M) (err error) {
	log.SetLogger(logr.Discard())
	ctx := context.Background()
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if assets == "" {
		if assets, err = process.Tools(ctx, "envtest"); err != nil {
			return err
		}
	}
	cluster := &envtest.Environment{
		BinaryAssetsDirectory:    assets,
		UseExistingCluster:       new(false),
		CRDDirectoryPaths:        []string{filepath.Join("..", "config", "crd", "bases")},
		ErrorIfCRDPathMissing:    true,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: 2 * time.Minute},
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}
	cluster.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none").
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	if adminConfig, err = cluster.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()

	scheme := runtime.NewScheme()
	if err := errors.Join(builtin.AddToScheme(scheme), gatewayv1.Install(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	if admin, err = client.New(adminConfig, client.Options{Scheme: scheme, FieldOwner: "test"}); err != nil {
		return err
	}
	if err := installRoles(ctx); err != nil {
		return err
	}
	m.Run()
	return nil
}

func installRoles(ctx context.Context) error {
	manifest, err := os.ReadFile(filepath.Join("..", "config", "rbac", "role.yaml"))
	if err != nil {
		return err
	}
	var generated rbacv1.ClusterRole
	if err := yaml.UnmarshalStrict(manifest, &generated); err != nil {
		return err
	}
	named := metav1.ObjectMeta{Name: namespaceReaders}
	return errors.Join(
		admin.Create(ctx, &generated),
		admin.Create(ctx, &rbacv1.ClusterRole{ObjectMeta: named, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"get", "list", "watch"}},
		}}),
		admin.Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: named,
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: namespaceReaders},
			Subjects:   []rbacv1.Subject{{Kind: "Group", Name: namespaceReaders}},
		}),
	)
}
