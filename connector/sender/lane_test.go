package sender

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/matrix-connector/operator/connector/matrix"
)

func TestSendThatKeepsFailingBacksOffAndRunsOutOfFences(t *testing.T) {
	var l lane
	l.turnTo("first")
	var seconds []time.Duration
	var fences []string
	for range 7 {
		l.failed(io.ErrUnexpectedEOF)
		seconds = append(seconds, l.backoff/time.Second)
		if l.fence != "" && !slices.Contains(fences, l.fence) {
			fences = append(fences, l.fence)
		}
		l.fence = ""
	}
	if !slices.Equal(seconds, []time.Duration{2, 4, 8, 16, 30, 30, 30}) || len(fences) != maxFences {
		t.Errorf("it waited %d seconds, with the fences %q", seconds, fences)
	}

	l.turnTo("second")
	if l.failed(io.ErrUnexpectedEOF); l.backoff != settleTime || l.fence == "" {
		t.Errorf("the next send inherits the troubles: %+v", l)
	}
}

func TestFailureBeforeTheSendCostsNoFence(t *testing.T) {
	var l lane
	if l.failed(matrix.ErrEncryptionUnknown); l.fence != "" || l.fences != 0 {
		t.Errorf("got %+v", l)
	}
}
