package mcp

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestBodyIsOneMessageOfBoundedDepth(t *testing.T) {
	nested := func(depth int) string {
		return `{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	for body, want := range map[string]error{
		`{"a":[{},{}]}` + "\r\n":                       nil,
		`{"a":"\"}` + strings.Repeat("[", 99) + `\\"}`: nil,
		nested(maxDepth):                               nil,
		nested(maxDepth + 1):                           errTooDeep,
		" \n\t[{}]":                                    errBatch,
		`{"a":"\\"} {}`:                                errTrailing,
	} {
		// One byte at a time, so that the state has to carry over between reads.
		got, err := io.ReadAll(&singleMessage{ReadCloser: io.NopCloser(iotest.OneByteReader(strings.NewReader(body)))})
		if !errors.Is(err, want) || want == nil && string(got) != body {
			t.Errorf("%s: got %q, %v, want the error %v", body, got, err, want)
		}
	}
}
