package client

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// tree makes files that hold their own names, and links, in a new folder.
func tree(t *testing.T, files []string, links map[string]string) string {
	t.Helper()
	top := t.TempDir()
	var err error
	for _, name := range files {
		path := filepath.Join(top, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(name), 0o600))
	}
	for name, target := range links {
		err = errors.Join(err, os.Symlink(strings.Replace(target, "$TOP", top, 1), filepath.Join(top, name)))
	}
	if err != nil {
		t.Fatal(err)
	}
	return top
}

func TestPathStaysInsideTheRoots(t *testing.T) {
	top := tree(t,
		[]string{"work/a", "work/both", "work/sub/b", "work/token", "work/large", "docs/both", "docs/c", "work2/a", "out/a", "out/deep/x", "out/one"},
		map[string]string{
			"work/inner": "sub/b", "work/absolute": "$TOP/work/a", "work/across": "../docs/c", "work/alias": "token",
			"work/file-out": "../out/a", "work/folder-out": "$TOP/out/deep", "work/loop": "loop", "linked": "docs",
		})
	if err := os.Truncate(top+"/work/large", maxFileBytes+1); err != nil {
		t.Fatal(err)
	}
	roots := []string{top + "/gone", top + "/work", top + "/work/sub", top + "/linked", top + "/out/one"}
	const outside = "does not exist or is outside"
	for _, c := range []struct{ path, content, refusal string }{
		{path: "$TOP/work/a", content: "work/a"},
		{path: "a", content: "work/a"},
		{path: "$TOP/work/sub/b", content: "work/sub/b"},
		{path: "$TOP/work/sub/../a", content: "work/a"},
		{path: "inner", content: "work/sub/b"},
		{path: "absolute", content: "work/a"},
		{path: "$TOP/work/across", content: "docs/c"},
		{path: "$TOP/linked/c", content: "docs/c"},
		{path: "$TOP/out/one", content: "out/one"},

		{path: "$TOP/out/a", refusal: outside},
		{path: "$TOP/out/absent", refusal: outside},
		{path: "$TOP/work2/a", refusal: outside},
		{path: "$TOP/work/../out/a", refusal: outside},
		{path: "../out/a", refusal: outside},
		{path: "file-out", refusal: outside},
		{path: "folder-out/x", refusal: outside},
		{path: "folder-out/../a", refusal: outside},
		{path: "$TOP/work/folder-out/../a", refusal: outside},
		{path: "loop", refusal: outside},
		{path: "both", refusal: "give an absolute path"},
		{path: "$TOP/work/sub", refusal: "not a regular file"},
		{path: "token", refusal: "token, which is never sent"},
		{path: "alias", refusal: "token, which is never sent"},
		{path: "large", refusal: "too_large"},
	} {
		content, refused := readInside(roots, strings.Replace(c.path, "$TOP", top, 1), top+"/work/token")
		if string(content) != c.content || (refused == nil) != (c.refusal == "") || refused != nil && !strings.Contains(refused.Error(), c.refusal) {
			t.Errorf("%s: got %.20q, %v; want %q, %q", c.path, content, refused, c.content, c.refusal)
		}
	}
}

func TestOnlyLocalFileURIsAreRoots(t *testing.T) {
	got, err := parseRoots([]byte(`{"roots": [{"uri": "file:///my%20work"}, {"uri": "file://localhost/a"}, {"uri": "file://other/b"},
		{"uri": "https://example.org/c"}, {"uri": "file:"}, {"uri": "/d"}, {"uri": "file:///home/#1"}, null]}`))
	if want := []string{"/my work", "/a"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
