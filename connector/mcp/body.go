package mcp

import (
	"errors"
	"fmt"
	"io"
)

// maxDepth leaves room for what clients put in _meta. Our own arguments end at depth 4.
const maxDepth = 32

var (
	errBatch    = errors.New("JSON-RPC batches are not served: send one message in each request")
	errTrailing = errors.New("more follows the JSON-RPC message: send one message in each request")
	errTooDeep  = fmt.Errorf("the JSON is nested more than %d levels deep", maxDepth)
)

// singleMessage checks a body as it is read, so that no copy is needed. It fails on a batch, which
// would slip past the limits on a request, and on deep nesting. Syntax is left to the decoder.
type singleMessage struct {
	io.ReadCloser
	depth             int
	inString, escaped bool
	ended             bool
}

func (m *singleMessage) Read(buffer []byte) (int, error) {
	n, err := m.ReadCloser.Read(buffer)
	for _, c := range buffer[:n] {
		if fault := m.step(c); fault != nil {
			return 0, fault
		}
	}
	return n, err
}

func (m *singleMessage) step(c byte) error {
	switch {
	case m.escaped:
		m.escaped = false
	case m.inString:
		m.inString, m.escaped = c != '"', c == '\\'
	case c == ' ' || c == '\n' || c == '\r' || c == '\t':
	case m.ended:
		return errTrailing
	case c == '"':
		m.inString = true
	case c == '[' && m.depth == 0:
		return errBatch
	case c == '[' || c == '{':
		if m.depth++; m.depth > maxDepth {
			return errTooDeep
		}
	case c == ']' || c == '}':
		m.depth--
		m.ended = m.depth <= 0
	}
	return nil
}
