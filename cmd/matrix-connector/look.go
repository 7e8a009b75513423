package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/matrix-connector/operator/connector/admin"
	"github.com/matrix-connector/operator/connector/policy"
	"github.com/matrix-connector/operator/connector/store"
)

func newStatusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the homeserver's link, the volume, and how each agent keeps up",
		Example: `  matrix-connector status
  matrix-connector status -o json | jq '.agents[] | select(.pending > 0)'`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	return showing(command, func([]string) (admin.Status, error) { return adminClient().Status(command.Context()) }, statusTable)
}

func statusTable(p *page, status admin.Status) {
	p.row("Version:", status.Version)
	p.row("Homeserver:", strings.TrimSuffix(status.Homeserver.Reason+": "+status.Homeserver.Detail, ": "))
	p.row("Storage:", fmt.Sprintf("%.1f MiB used, %d MiB free", float64(status.UsedBytes)/(1<<20), status.FreeBytes>>20))
	for _, warning := range status.Warnings {
		p.row("Warning:", warning.Message)
	}
	p.row()
	p.row("AGENT", "STATE", "ROOMS", "PENDING", "OLDEST", "NEXT SEQUENCE", "QUEUED SENDS", "LAST POLL")
	for _, agent := range status.Agents {
		p.row(agent.ID, string(agent.State), number(agent.Rooms), number(agent.Pending), ago(agent.OldestPending),
			numberIfAny(agent.NextSequence), number(agent.QueuedSends), ago(agent.LastPoll))
	}
	for _, agent := range status.Agents {
		for _, problem := range agent.Problems {
			p.row(agent.ID + ": " + problem.Message)
		}
	}
}

// maxUninvolved is how many agents without the room a trace lists before it only counts them.
const maxUninvolved = 10

func newTraceCommand() *cobra.Command {
	var agent string
	command := &cobra.Command{
		Use:   "trace EVENT",
		Short: "Say why an agent did not answer a message",
		Long: `Say what became of a message: whether it arrived, which agents got it, the rule that kept
it from each of the others, and whether it was fetched, acknowledged and answered.

EVENT is an event id or a matrix.to link ("Share" in Element). Put it in single quotes.`,
		Example: `  matrix-connector trace '$Vb3kqL0xN'
  matrix-connector trace 'https://matrix.to/#/!abc:example.org/$Vb3kqL0xN' --agent helper`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.Flags().StringVar(&agent, "agent", "", "show this agent only")
	completeFlag(command, "agent", completeAgents)
	return showing(command, func(args []string) (admin.Trace, error) {
		return adminClient().Trace(command.Context(), admin.TraceRequest{Event: args[0], Agent: agent})
	}, traceTable)
}

func traceTable(p *page, trace admin.Trace) {
	p.row("Event:", trace.EventID)
	p.row("Room:", trace.RoomID)
	if trace.Arrived {
		p.row("Arrived:", fmt.Sprintf("%s (%s from %s)", ago(trace.ReceivedAt), trace.Kind, trace.Sender))
	} else {
		p.row("Arrived:", "no: "+trace.Why)
	}
	if len(trace.Agents) == 0 {
		return
	}
	p.row()
	p.row("AGENT", "OUTCOME", "SEQUENCE", "FETCHED", "ACKNOWLEDGED", "WHY")
	uninvolved := 0
	for _, trail := range trace.Agents {
		if trail.Outcome == admin.OutcomeNoGrant {
			if uninvolved++; uninvolved > maxUninvolved {
				continue
			}
		}
		p.row(trail.Agent, trail.Outcome, numberIfAny(trail.Sequence), ago(trail.FetchedAt), ago(trail.AcknowledgedAt), trail.Why)
	}
	if uninvolved > maxUninvolved {
		p.row(fmt.Sprintf("%d more agents have no access to the room; see one with --agent", uninvolved-maxUninvolved))
	}
}

var auditOutcomes = []string{
	store.OutcomeQueued, store.OutcomeSent, store.OutcomeDone, string(policy.OutboxFull),
	string(policy.ToolDenied), string(policy.RoomDenied), string(policy.InviteDenied), string(policy.RateLimited),
	string(policy.LoopStopped), string(policy.ConfirmationRequired), string(policy.ConfirmationInvalid),
	string(policy.HomeserverRefused), string(policy.EncryptionUnavailable), string(policy.TooLarge),
}

func newAuditCommand() *cobra.Command {
	var filter store.AuditFilter
	var since, until string
	command := &cobra.Command{
		Use:   "audit",
		Short: "List sends, denials, changes of access and admins' actions",
		Long:  "List sends, denials, changes of access and admins' actions, for the retention time. No row holds a message's text.",
		Example: `  matrix-connector audit --agent helper --since 1h
  matrix-connector audit --room '#ops:example.org' --outcome room_denied -o json`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := command.Flags()
	flags.StringVar(&filter.Agent, "agent", "", "an agent's name or namespace/name")
	flags.StringVar(&filter.Room, "room", "", "a room's id or alias")
	flags.StringVar(&filter.Outcome, "outcome", "", "sent, queued, done, or the code of a refusal such as room_denied")
	flags.StringVar(&since, "since", "", "a time ago such as 90m, a date, or a time such as 2026-12-25T10:00:00Z")
	flags.StringVar(&until, "until", "", "the same forms as --since")
	flags.IntVar(&filter.Limit, "limit", 200, "show the newest rows only, this many")
	completeFlag(command, "agent", completeAgents)
	completeFlag(command, "outcome", cobra.FixedCompletions(auditOutcomes, cobra.ShellCompDirectiveNoFileComp))
	return showing(command, func([]string) (rows []store.AuditRow, err error) {
		filter.Room, filter.Outcome = strings.TrimSpace(filter.Room), strings.ToLower(strings.TrimSpace(filter.Outcome))
		if filter.Outcome != "" && !slices.Contains(auditOutcomes, filter.Outcome) {
			return nil, fmt.Errorf("--outcome is %q, and must be one of %s", filter.Outcome, strings.Join(auditOutcomes, ", "))
		}
		if filter.Limit < 1 {
			return nil, errors.New("--limit must be 1 or more")
		}
		if filter.Since, err = parseTime("--since", since, time.Now()); err != nil {
			return nil, err
		}
		if filter.Until, err = parseTime("--until", until, time.Now()); err != nil {
			return nil, err
		}
		return adminClient().Audit(command.Context(), filter)
	}, auditTable)
}

// parseTime takes a date as UTC, as the log is.
func parseTime(flag, text string, now time.Time) (time.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, nil
	}
	if elapsed, err := time.ParseDuration(text); err == nil {
		return now.Add(-elapsed.Abs()), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s is %q, and must be a time ago such as 90m or 48h, a date such as 2026-12-25, or a time such as 2026-12-25T10:00:00Z", flag, text)
}

func auditTable(p *page, rows []store.AuditRow) {
	p.row("TIME", "AGENT", "ACTION", "ROOM", "OUTCOME", "DETAIL")
	for _, row := range rows {
		if row.Count > 1 {
			row.Detail += ": " + number(row.Count)
		}
		p.row(row.At.Format(time.RFC3339), row.Agent, row.Action, row.Room, row.Outcome, row.Detail)
	}
}
