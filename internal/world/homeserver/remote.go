package homeserver

import (
	"os"
	"path/filepath"
)

// Remote prepares a Dendrite that the caller runs elsewhere, such as in a pod, and reaches at url.
// It returns the files that the server needs in its working directory, beside registrations/main.yaml.
// The Server signs people up, and must not be started.
func Remote(url string) (*Server, map[string][]byte, error) {
	dir, err := os.MkdirTemp("", "homeserver")
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(dir)
	server, err := New(dir)
	if err != nil {
		return nil, nil, err
	}
	server.Kind, server.URL = Dendrite, url
	if err := server.Register("main", nil); err != nil {
		return nil, nil, err
	}
	if err := server.configure(); err != nil {
		return nil, nil, err
	}
	files := map[string][]byte{}
	for _, name := range []string{"homeserver.yaml", "signing.key"} {
		if files[name], err = os.ReadFile(filepath.Join(dir, name)); err != nil {
			return nil, nil, err
		}
	}
	return server, files, nil
}
