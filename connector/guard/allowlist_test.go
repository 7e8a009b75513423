package guard

import (
	"net/url"
	"strings"
	"testing"
)

var (
	hosts   = []string{"main", "main.matrix.svc.cluster.local", "localhost", "127.0.0.1", "::1", " Agents.Example.org. ", "*.team.example.org"}
	origins = []string{"https://app.example.org", "HTTPS://Typed.Example.org:443/ ", "http://localhost:6274", "https://*.apps.example.org"}
)

var hostCases = map[string]bool{
	"main":                                true,
	"MAIN:8080":                           true,
	"main.matrix.svc.cluster.local.:8080": true,
	"localhost:53211":                     true,
	"127.0.0.1:8080":                      true,
	"[::1]:8080":                          true,
	"[0:0:0:0:0:0:0:1]":                   true,
	"agents.example.org":                  true,
	"a.team.example.org":                  true,
	"a.b.team.example.org:443":            true,

	"":                         false,
	":8080":                    false,
	"main.other":               false,
	"main..":                   false,
	"main:http":                false,
	"main:80:80":               false,
	"team.example.org":         false,
	".team.example.org":        false,
	"ateam.example.org":        false,
	"*.team.example.org":       false,
	"a.team.example.org.other": false,
	"other/.team.example.org":  false,
	"other@localhost":          false,
	"[localhost]":              false,
	"[127.0.0.1]":              false,
	"[::1%eth0]":               false,
	"localhoſt":                false,
}

var originCases = map[string]bool{
	"https://app.example.org":      true,
	"https://APP.example.org:443":  true,
	"https://typed.example.org":    true,
	"http://localhost:6274":        true,
	"https://a.apps.example.org":   true,
	"https://a.b.apps.example.org": true,

	"":                                false,
	"null":                            false,
	"app.example.org":                 false,
	"http://app.example.org":          false,
	"https://app.example.org:8443":    false,
	"https://app.example.org:80":      false,
	"https://app.example.org.other":   false,
	"https://app.example.org/path":    false,
	"https://app.example.org@other":   false,
	"http://localhost":                false,
	"http://localhost:6275":           false,
	"https://apps.example.org":        false,
	"https://myapps.example.org":      false,
	"https://a.apps.example.org:8443": false,
	"https://other#.apps.example.org": false,
}

func TestHostsMatchInAnyCaseAndOnAnyPort(t *testing.T) {
	for header, want := range hostCases {
		if got := hostAllowed(hosts, header); got != want {
			t.Errorf("Host %q: allowed = %t, want %t", header, got, want)
		}
	}
}

func TestOriginsMatchBySchemeHostAndPort(t *testing.T) {
	for header, want := range originCases {
		if got := originAllowed(origins, header); got != want {
			t.Errorf("Origin %q: allowed = %t, want %t", header, got, want)
		}
	}
}

func TestEntriesThatNameNothingAllowNothing(t *testing.T) {
	entries := []string{"", " ", ".", "*", "*.", "https://", "https://*", "https://*.", "null"}
	for _, header := range []string{"", ".", "*", "other", "other.", "a..", "https://", "https://other", "https://a.."} {
		if hostAllowed(entries[:5], header) || originAllowed(entries, header) {
			t.Errorf("%q is allowed", header)
		}
	}
}

// The two fuzz targets hold our small parser to net/url: what we allow, it must read as a listed name.

func FuzzHost(f *testing.F) {
	for header := range hostCases {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		if !hostAllowed([]string{"main", "*.team.example.org"}, header) {
			return
		}
		if _, host := parse(t, "http://"+header); host != "main" && !strings.HasSuffix(host, ".team.example.org") {
			t.Errorf("Host %q is allowed, but names %q", header, host)
		}
	})
}

func FuzzOrigin(f *testing.F) {
	for header := range originCases {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		if !originAllowed([]string{"https://app.example.org", "https://*.apps.example.org"}, header) {
			return
		}
		parsed, host := parse(t, header)
		if parsed.Scheme != "https" || parsed.Port() != "" && parsed.Port() != "443" ||
			host != "app.example.org" && !strings.HasSuffix(host, ".apps.example.org") {
			t.Errorf("Origin %q is allowed, but is %#v", header, parsed)
		}
	})
}

func parse(t *testing.T, text string) (parsed *url.URL, host string) {
	t.Helper()
	parsed, err := url.Parse(text)
	if err != nil || parsed.User != nil || parsed.Path+parsed.RawQuery+parsed.Fragment != "" {
		t.Fatalf("%q is allowed, but is more than a host and a port: %v", text, err)
	}
	return parsed, strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")
}
