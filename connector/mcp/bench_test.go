//go:build unix

package mcp

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/matrix-connector/operator/connector/agent"
	"github.com/matrix-connector/operator/connector/guard"
	"github.com/matrix-connector/operator/connector/roster"
)

// BenchmarkNextEventAgainstEcho compares the CPU of an authenticated matrix_next_event that returns an
// event with that of a typed tool, on a bare stateless server, that echoes the same JSON as a string.
// No socket is involved: its cost would be the same for both, and bring the ratio closer to 1.
//
// An event's first fetch is measured apart from a repeated one, because the store notes it for trace.
func BenchmarkNextEventAgainstEcho(b *testing.B) {
	for _, revision := range bothEras {
		b.Run(revision+"/first", func(b *testing.B) { compareWithEcho(b, revision, true) })
		b.Run(revision+"/repeated", func(b *testing.B) { compareWithEcho(b, revision, false) })
	}
}

func compareWithEcho(b *testing.B, revision string, firstFetch bool) {
	const text = "Helper: is the build on the release branch green, and if not, which test fails?"
	// The two take turns of this many calls, so that both meet the same machine.
	const turn = 100
	cost := func(handler http.Handler, tool string, arguments func(call int64) string) time.Duration {
		before := cpuTime(b)
		for call := range int64(turn) {
			r := newRequest(b.Context(), revision, "tools/call", tool, arguments(call))
			r.Header.Set("Authorization", "Bearer helper")
			if got := answer(handler, r); !strings.Contains(got, text) {
				b.Fatal(got)
			}
		}
		return cpuTime(b) - before
	}
	service, handler := newHandler(b)
	ours, echo, ctx := guard.New(service.Service, handler), echoServer(), service.As(b.Context(), b, "helper")
	var oursTotal, echoTotal time.Duration
	for b.Loop() {
		service.Say(b, "helper", slices.Repeat([]string{text}, turn+1)...)
		oldest := must(service.NextEvent(ctx, agent.NextEventArgs{}))
		sequence, echoed := oldest.Events[0].Sequence, fmt.Sprintf(`{"text":%q}`, must(encode(oldest)))
		oursTotal += cost(ours, roster.ToolNextEvent, func(call int64) string {
			if firstFetch {
				return fmt.Sprintf(`{"wait_seconds":30,"after":%d}`, sequence+call)
			}
			return `{"wait_seconds":30}`
		})
		echoTotal += cost(echo, "echo", func(int64) string { return echoed })
		must(service.AckEvent(ctx, agent.AckEventArgs{Sequence: sequence + turn}))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(oursTotal.Microseconds())/float64(b.N*turn), "cpu-µs/call")
	b.ReportMetric(float64(echoTotal.Microseconds())/float64(b.N*turn), "cpu-µs/echo")
	b.ReportMetric(float64(oursTotal)/float64(echoTotal), "ratio")
}

func echoServer() http.Handler {
	type message struct {
		Text string `json:"text"`
	}
	server := sdk.NewServer(&sdk.Implementation{Name: "echo", Version: "1"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "echo"}, func(_ context.Context, _ *sdk.CallToolRequest, in message) (*sdk.CallToolResult, message, error) {
		return nil, in, nil
	})
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
