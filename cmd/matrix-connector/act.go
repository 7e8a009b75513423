package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/matrix-connector/operator/connector/admin"
)

func newPauseCommand() *cobra.Command {
	return pausing(true, "is paused. Its events are still queued.", &cobra.Command{
		Use:   "pause AGENT",
		Short: "Stop an agent at once",
		Long: `Stop an agent at once: refuse its calls, end its streams and hold its sends. Its events are
still queued. Unlike spec.suspend, no GitOps tool undoes it. It lasts across restarts, until resume.`,
		Example: `  matrix-connector pause helper
  matrix-connector pause team-a/triage`,
	})
}

func newResumeCommand() *cobra.Command {
	return pausing(false, "is no longer paused.", &cobra.Command{
		Use:     "resume AGENT",
		Short:   "Let a paused agent go on",
		Long:    "Let a paused agent go on. Its held sends go out, unless you drop them first with skip --sends.",
		Example: `  matrix-connector resume helper`,
	})
}

func pausing(paused bool, outcome string, command *cobra.Command) *cobra.Command {
	command.Args, command.ValidArgsFunction = cobra.ExactArgs(1), completeAgentArgument
	return showing(command, func(args []string) (admin.Done, error) {
		return adminClient().Pause(command.Context(), admin.PauseRequest{Agent: args[0], Paused: paused})
	}, func(p *page, done admin.Done) { p.row(done.Agent + " " + outcome) })
}

func completeAgentArgument(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return completeAgents(command, args, prefix)
}

func newSkipCommand() *cobra.Command {
	var request admin.SkipRequest
	command := &cobra.Command{
		Use:   "skip AGENT (SEQUENCE | --all | --sends)",
		Short: "Drop an event that an agent is stuck on, its whole backlog, or its queued sends",
		Long:  "Drop an event that an agent is stuck on, its whole backlog, or its queued sends. This cannot be undone, and is audited.",
		Example: `  matrix-connector skip helper 1798192800007
  matrix-connector skip helper --all
  matrix-connector pause helper && matrix-connector skip helper --sends`,
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: completeAgentArgument,
	}
	command.Flags().BoolVar(&request.All, "all", false, "drop every pending event")
	command.Flags().BoolVar(&request.Sends, "sends", false, "drop every queued send")
	command.MarkFlagsMutuallyExclusive("all", "sends")
	return showing(command, func(args []string) (none admin.Done, err error) {
		if (len(args) == 2) == (request.All || request.Sends) {
			return none, errors.New("give one of a sequence, --all and --sends")
		}
		if len(args) == 2 {
			if request.Sequence, err = strconv.ParseInt(strings.TrimSpace(args[1]), 10, 64); err != nil {
				return none, fmt.Errorf("%q is not a sequence: status and trace show them", args[1])
			}
		}
		request.Agent = args[0]
		return adminClient().Skip(command.Context(), request)
	}, func(p *page, done admin.Done) {
		what := "pending events"
		if request.Sends {
			what = "queued sends"
		}
		p.row(fmt.Sprintf("Dropped %d of the %s of %s.", done.Count, what, done.Agent))
	})
}
