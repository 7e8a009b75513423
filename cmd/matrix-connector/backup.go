package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func newBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup",
		Short: "Write a backup to standard output, while the connector serves",
		Long: `Write a backup to standard output, while the connector serves. It holds recent messages and
the agents' encryption keys: keep it as you would a Secret.`,
		Example: `  kubectl -n matrix exec deploy/main -- matrix-connector backup > main.tar.gz`,
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			if term.IsTerminal(int(os.Stdout.Fd())) {
				return errors.New("a terminal would garble the backup: redirect it to a file, and leave -t out of kubectl exec")
			}
			return adminClient().Backup(command.Context(), command.OutOrStdout())
		},
	}
}

func newRestoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore",
		Short: "Read a backup from standard input, for the next start to take up",
		Long: `Read a backup from standard input, check it, and leave it for the next start to take up.
The connector then catches up with what was said since the backup.`,
		Example: `  kubectl -n matrix exec -i deploy/main -- matrix-connector restore < main.tar.gz
  kubectl -n matrix rollout restart deploy/main`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			if term.IsTerminal(int(os.Stdin.Fd())) {
				return errors.New("the backup is read from standard input: redirect it from a file, and use kubectl exec -i without -t")
			}
			if err := adminClient().Restore(command.Context(), command.InOrStdin()); err != nil {
				return err
			}
			fmt.Fprintln(command.OutOrStdout(), "The backup is staged. Restart the connector's pod to take it up.")
			return nil
		},
	}
}
