package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// roots caches the folders that the client lets this bridge read.
//
// It is the only thing that is remembered about a caller from one request to the next. That is sound
// because one pipe is one caller: its messages carry nothing that could tell two apart, and all of
// them go out under one token. Never share a roots between pipes, or move it to the HTTP endpoint,
// where one connection carries many agents.
type roots struct {
	mu sync.Mutex
	// current is the latest question, answered or not. It is nil until the roots are needed.
	current *rootsQuestion
	open    map[jsonrpc.ID]*rootsQuestion
	asked   int
}

type rootsQuestion struct {
	answered chan struct{}
	paths    []string
	err      error
}

// ask returns the roots of a 2025 client. Calls that need them at the same time share one request.
func (r *roots) ask(ctx context.Context, send func(jsonrpc.Message)) ([]string, error) {
	question, request := r.question()
	if request != nil {
		send(request)
	}
	select {
	case <-question.answered:
		return question.paths, question.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// question returns the current question, and the request to send if it is a new one.
func (r *roots) question() (*rootsQuestion, *jsonrpc.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil {
		return r.current, nil
	}
	r.asked++
	// A string is always a valid id.
	id, _ := jsonrpc.MakeID(fmt.Sprintf("roots-%d", r.asked))
	r.current = &rootsQuestion{answered: make(chan struct{})}
	r.open[id] = r.current
	return r.current, &jsonrpc.Request{ID: id, Method: "roots/list"}
}

// answer takes a 2025 client's response. A failure is not kept, so the next call asks again.
func (r *roots) answer(response *jsonrpc.Response) {
	r.mu.Lock()
	defer r.mu.Unlock()
	question := r.open[response.ID]
	if question == nil {
		return
	}
	delete(r.open, response.ID)
	if question.err = response.Error; question.err == nil {
		question.paths, question.err = parseRoots(response.Result)
	}
	if question.err != nil && r.current == question {
		r.current = nil
	}
	close(question.answered)
}

var errRootsUnknown = errors.New("the client has not been asked for its roots")

// take returns the roots of a later client, which cannot be sent a request: it is told that input
// is required, and repeats its call with the answer.
func (r *roots) take(answer json.RawMessage) ([]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if answer != nil {
		paths, err := parseRoots(answer)
		if err != nil {
			return nil, err
		}
		r.current = &rootsQuestion{answered: make(chan struct{}), paths: paths}
		close(r.current.answered)
	}
	if r.current == nil {
		return nil, errRootsUnknown
	}
	return r.current.paths, nil
}

func (r *roots) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current = nil
}

// parseRoots leaves out the roots that are not on this machine.
func parseRoots(result json.RawMessage) ([]string, error) {
	var list struct {
		Roots []struct {
			URI string `json:"uri"`
		} `json:"roots"`
	}
	if err := json.Unmarshal(result, &list); err != nil {
		return nil, err
	}
	var paths []string
	for _, root := range list.Roots {
		if path, ok := filePath(root.URI); ok {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

func filePath(uri string) (string, bool) {
	parsed, err := url.Parse(uri)
	// A client that did not escape a # or ? in a folder's name must not end up granting a shorter path.
	if err != nil || parsed.Scheme != "file" || parsed.Host != "" && parsed.Host != "localhost" || strings.ContainsAny(uri, "#?") {
		return "", false
	}
	path := parsed.Path
	// On Windows, file:///C:/work is C:\work.
	if rest := strings.TrimPrefix(path, "/"); filepath.VolumeName(rest) != "" {
		path = rest
	}
	path = filepath.FromSlash(path)
	return path, filepath.IsAbs(path)
}
