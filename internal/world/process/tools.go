package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Checkout returns the root of the checkout that holds the working directory.
func Checkout(ctx context.Context) (string, error) {
	output, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env GOMOD: %w", err)
	}
	goMod := strings.TrimSpace(string(output))
	if filepath.Base(goMod) != "go.mod" {
		return "", errors.New("the working directory is outside the checkout")
	}
	return filepath.Dir(goMod), nil
}

// Tools returns the folder of the programs pinned in hack/tools/<name>, which are built on first use.
func Tools(ctx context.Context, name string) (string, error) {
	root, err := Checkout(ctx)
	if err != nil {
		return "", err
	}
	ensure := exec.CommandContext(ctx, filepath.Join(root, "hack", "tools", "ensure"), name)
	ensure.Stderr = os.Stderr
	folder, err := ensure.Output()
	if err != nil {
		return "", fmt.Errorf("build %s: %w", name, err)
	}
	return strings.TrimSpace(string(folder)), nil
}
