package forward_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/matrix-connector/operator/internal/world/forward"
)

// lateReader answers at once, and echoes the request's body only when it is told to.
type lateReader chan struct{}

func (goOn lateReader) RoundTrip(r *http.Request) (*http.Response, error) {
	answer, echo := io.Pipe()
	go func() {
		<-goOn
		_, err := io.Copy(echo, r.Body)
		echo.CloseWithError(err)
	}()
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: -1, Body: answer}, nil
}

func TestRequestStaysReadableAfterTheAnswerBegins(t *testing.T) {
	goOn := make(lateReader)
	proxy := forward.To(&url.URL{Scheme: "http", Host: "127.0.0.1"})
	proxy.Transport = goOn
	server := httptest.NewServer(proxy)
	defer server.Close()

	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, strings.NewReader("hello"))
	if err != nil {
		t.Fatal(err)
	}
	response, err := server.Client().Do(request)
	close(goOn)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if echo, err := io.ReadAll(response.Body); string(echo) != "hello" || err != nil {
		t.Errorf("the answer is %q, %v", echo, err)
	}
}
