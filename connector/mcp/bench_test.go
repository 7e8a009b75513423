//go:build unix

package mcp

import (
	"context"
	"fmt"
	"net/http"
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
func BenchmarkNextEventAgainstEcho(b *testing.B) {
	const text = "Helper: is the build on the release branch green, and if not, which test fails?"
	service, handler := newHandler(b)
	service.Say(b, "helper", text)
	ours := guard.New(service.Service, handler)
	payload := must(encode(must(service.NextEvent(service.As(b.Context(), b, "helper"), agent.NextEventArgs{}))))
	echo, echoed := echoServer(), fmt.Sprintf(`{"text":%q}`, payload)

	for _, revision := range bothEras {
		b.Run(revision, func(b *testing.B) {
			// The two take turns, so that both meet the same machine.
			const turn = 100
			cost := func(handler http.Handler, tool, arguments string) time.Duration {
				before := cpuTime(b)
				for range turn {
					r := newRequest(b.Context(), revision, "tools/call", tool, arguments)
					r.Header.Set("Authorization", "Bearer helper")
					if got := answer(handler, r); !strings.Contains(got, text) {
						b.Fatal(got)
					}
				}
				return cpuTime(b) - before
			}
			var oursTotal, echoTotal time.Duration
			for b.Loop() {
				oursTotal += cost(ours, roster.ToolNextEvent, `{"wait_seconds":30}`)
				echoTotal += cost(echo, "echo", echoed)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(oursTotal.Microseconds())/float64(b.N*turn), "cpu-µs/call")
			b.ReportMetric(float64(echoTotal.Microseconds())/float64(b.N*turn), "cpu-µs/echo")
			b.ReportMetric(float64(oursTotal)/float64(echoTotal), "ratio")
		})
	}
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
