// Command demo-kind installs the chart on a kind cluster and lets you chat with the example agent there.
// Run it with make demo-kind.
package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode"

	"golang.org/x/term"

	"github.com/matrix-connector/operator/internal/kind"
	"github.com/matrix-connector/operator/internal/world/homeserver"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo-kind:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	cluster, err := kind.Open(ctx)
	if err != nil {
		return err
	}
	err = show(ctx, cluster)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w\n%s", err, cluster.Diagnose())
	}
	fmt.Printf("\nThe cluster stays up until make kind-delete. To look around:\n  export KUBECONFIG=%s\n", cluster.Kubeconfig)
	return nil
}

func show(ctx context.Context, cluster *kind.Cluster) error {
	installation, err := cluster.Install(ctx, func(step string) { fmt.Println(step) })
	if err != nil {
		return err
	}
	table, err := cluster.Kubectl(ctx, nil, "get", "matrix,pods", "--namespace", kind.Namespace)
	if err != nil {
		return err
	}
	fmt.Printf("\n%s\n", table)

	const first = "Helper, are you there?"
	fmt.Println("Alice:", first)
	if err := ask(ctx, installation, first); err != nil || !term.IsTerminal(int(os.Stdin.Fd())) {
		return err
	}

	fmt.Println("\nNow you are Alice. Ctrl-C ends the chat.")
	lines := make(chan string)
	go func() {
		defer close(lines)
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			lines <- strings.TrimSpace(input.Text())
		}
	}()
	for {
		fmt.Print("Alice: ")
		select {
		case <-ctx.Done():
			return nil
		case line, open := <-lines:
			if !open {
				return nil
			}
			if line == "" {
				continue
			}
			if err := ask(ctx, installation, line); err != nil {
				return err
			}
		}
	}
}

func ask(ctx context.Context, installation *kind.Installation, text string) error {
	answers, err := installation.Ask(ctx, "@_agent_"+kind.Helper+":"+homeserver.ServerName, text)
	if err != nil {
		return err
	}
	// Room text must not drive the terminal.
	fmt.Println("Helper:", strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return -1
		}
		return r
	}, strings.Join(answers, "\n")))
	return nil
}
