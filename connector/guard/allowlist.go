package guard

import (
	"net/netip"
	"slices"
	"strings"
)

// hostAllowed reports whether a Host header is in the list, whatever its port.
func hostAllowed(allowed []string, header string) bool {
	host, _, ok := splitAuthority(header)
	return ok && slices.ContainsFunc(allowed, func(entry string) bool {
		entry = strings.TrimSpace(entry)
		// A header has an IPv6 address in brackets, but a list need not.
		if strings.Count(entry, ":") > 1 && !strings.HasPrefix(entry, "[") {
			entry = "[" + entry + "]"
		}
		entry, wildcard := strings.CutPrefix(entry, "*.")
		name, _, ok := splitAuthority(entry)
		return ok && covers(name, wildcard, host)
	})
}

// originAllowed reports whether an Origin header is in the list. Scheme and port count.
func originAllowed(allowed []string, header string) bool {
	got, ok := parseOrigin(header)
	return ok && slices.ContainsFunc(allowed, func(entry string) bool {
		entry = strings.TrimSuffix(strings.TrimSpace(entry), "/")
		wildcard := strings.Contains(entry, "://*.")
		want, ok := parseOrigin(strings.Replace(entry, "://*.", "://", 1))
		return ok && want.scheme == got.scheme && want.port == got.port && covers(want.host, wildcard, got.host)
	})
}

// covers reports whether host is name or, for a wildcard, lies below it at any depth.
func covers(name string, wildcard bool, host string) bool {
	if !wildcard {
		return host == name
	}
	below, ok := strings.CutSuffix(host, "."+name)
	return ok && below != ""
}

type origin struct{ scheme, host, port string }

func parseOrigin(text string) (origin, bool) {
	scheme, authority, found := strings.Cut(text, "://")
	host, port, ok := splitAuthority(authority)
	if !found || !ok || !isName(scheme) {
		return origin{}, false
	}
	scheme = strings.ToLower(scheme)
	if scheme == "http" && port == "80" || scheme == "https" && port == "443" {
		port = ""
	}
	return origin{scheme, host, port}, true
}

// splitAuthority splits host[:port], and returns the host in lower case without a final dot.
// It takes far less than a URL parser would: no user, no path, no escapes and only ASCII.
func splitAuthority(authority string) (host, port string, ok bool) {
	host = authority
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host, port = host[:colon], host[colon+1:]
	}
	if strings.Trim(port, "0123456789") != "" {
		return "", "", false
	}
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		address, err := netip.ParseAddr(host[1 : len(host)-1])
		return address.String(), port, err == nil && address.Is6() && address.Zone() == ""
	}
	host = strings.TrimSuffix(host, ".")
	return strings.ToLower(host), port, isName(host)
}

func isName(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '-' && r != '_'
	})
}
