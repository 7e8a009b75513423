// Package forward is the reverse proxy that tests put in front of a server.
package forward

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"testing/iotest"
)

// To returns a proxy that takes in a request's body before it passes it on.
// net/http closes that body when the answer begins, and a transport that is still
// looking for its end then drops the connection in the middle of the answer.
func To(target *url.URL) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host
		if r.Out.Body != nil {
			r.Out.Body = io.NopCloser(buffered(r.In))
		}
	}}
}

func buffered(r *http.Request) io.Reader {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return iotest.ErrReader(err)
	}
	return bytes.NewReader(body)
}
