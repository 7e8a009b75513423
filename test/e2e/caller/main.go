// Command caller is an agent that calls without pause and never retries, so that it shows every failure.
// It prints "failed" for each, and "steady" with a token's digest once that token has worked twenty times.
package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/matrix-connector/operator/connector/roster"
)

const listRooms = `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "matrix_list_rooms", "arguments": {}}}`

func main() {
	client := &http.Client{Timeout: 2 * time.Minute}
	successes := map[string]int{}
	for {
		digest, err := call(client)
		if err != nil {
			fmt.Println("failed:", err)
			continue
		}
		if successes[digest]++; successes[digest] == 20 {
			fmt.Println("steady:", digest)
		}
	}
}

func call(client *http.Client) (string, error) {
	token, err := os.ReadFile(os.Getenv("MATRIX_MCP_TOKEN_FILE"))
	if err != nil {
		return "", err
	}
	request, err := http.NewRequest(http.MethodPost, os.Getenv("MATRIX_MCP_URL"), strings.NewReader(listRooms))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "", err
	}
	if !strings.Contains(string(body), `"rooms":`) {
		return "", errors.New(response.Status + ": " + string(body))
	}
	return roster.Digest(string(token)), nil
}
