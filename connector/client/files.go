package client

import (
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/matrix-connector/operator/connector/policy"
)

// maxFileBytes is the endpoint's limit, which a test holds it to.
const maxFileBytes = 10 << 20

// place is a file, as a folder and a name that stays inside it.
type place struct{ folder, name string }

func (p place) path() string { return filepath.Join(p.folder, p.name) }

// readInside returns the content of a file that lies inside one of the roots, unless it is the file named by secret.
func readInside(roots []string, path, secret string) ([]byte, *policy.Refusal) {
	places := locate(roots, path)
	if len(places) == 0 {
		// One answer for both, so that a caller cannot find out which files exist outside.
		return nil, policy.Refuse(policy.InvalidArgument, "path %q does not exist or is outside the client's roots, which are %q", path, roots)
	}
	if len(places) > 1 {
		return nil, policy.Refuse(policy.InvalidArgument, "path %q could be %q or %q: give an absolute path", path, places[0].path(), places[1].path())
	}
	// Opening a named pipe would wait for its writer.
	if info, err := os.Stat(places[0].path()); err != nil || !info.Mode().IsRegular() {
		return nil, policy.Refuse(policy.InvalidArgument, "path %q is not a regular file", path)
	} else if secretInfo, err := os.Stat(secret); err == nil && os.SameFile(info, secretInfo) {
		return nil, policy.Refuse(policy.InvalidArgument, "path %q is this agent's token, which is never sent", path)
	}
	// The open is confined as well, in case a link was changed after it was followed.
	file, err := os.OpenInRoot(places[0].folder, places[0].name)
	if err != nil {
		return nil, policy.Refuse(policy.InvalidArgument, "path %q cannot be read: %v", path, err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, policy.Refuse(policy.InvalidArgument, "path %q cannot be read: %v", path, err)
	}
	if len(content) > maxFileBytes {
		return nil, policy.Refuse(policy.TooLarge, "%q is over the limit of %d MiB", path, maxFileBytes>>20)
	}
	return content, nil
}

// locate returns each distinct file that path can mean inside the roots, with every link and .. followed.
func locate(roots []string, path string) []place {
	var places []place
	for _, root := range roots {
		root, err := filepath.EvalSymlinks(root)
		if err != nil {
			continue
		}
		target := path
		if !filepath.IsAbs(path) {
			// Join would drop "link/..", which does not lead back to where it started.
			target = root + string(filepath.Separator) + path
		}
		if target, err = filepath.EvalSymlinks(target); err != nil {
			continue
		}
		name, err := filepath.Rel(root, target)
		if err != nil || !filepath.IsLocal(name) || slices.ContainsFunc(places, func(p place) bool { return p.path() == target }) {
			continue
		}
		// A root may be a single file.
		if name == "." {
			root, name = filepath.Split(root)
		}
		places = append(places, place{root, name})
	}
	return places
}
