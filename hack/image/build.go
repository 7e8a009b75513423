package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	programDir = "/usr/local/bin"
	rootsFile  = "/etc/ssl/certs/ca-certificates.crt"
	// user is numeric, or the kubelet could not check runAsNonRoot.
	user = "65532:65532"
)

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

// build returns one image for each architecture among the programs. Equal programs give equal digests.
func build(version string, programs []string) ([]v1.Image, error) {
	byArchitecture := map[string][]string{}
	for _, program := range programs {
		architecture, err := architectureOf(program)
		if err != nil {
			return nil, fmt.Errorf("program %q: %w", program, err)
		}
		byArchitecture[architecture] = append(byArchitecture[architecture], program)
	}
	var images []v1.Image
	for _, architecture := range slices.Sorted(maps.Keys(byArchitecture)) {
		image, err := assemble(version, architecture, byArchitecture[architecture])
		if err != nil {
			return nil, err
		}
		images = append(images, image)
	}
	return images, nil
}

func architectureOf(program string) (string, error) {
	file, err := elf.Open(program)
	if err != nil {
		return "", fmt.Errorf("reading it as a Linux program: %w", err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", errors.New("it is linked dynamically, and the image has no C library")
	}
	architecture, known := architectures[file.Machine]
	if !known {
		return "", fmt.Errorf("it is built for %s, not for amd64 or arm64", file.Machine)
	}
	return architecture, nil
}

func assemble(version, architecture string, programs []string) (v1.Image, error) {
	files, err := fileSystem(programs)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(
		func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressionLevel(gzip.DefaultCompression), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	scratch := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(scratch, &v1.ConfigFile{
		OS:           "linux",
		Architecture: architecture,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       user,
			Env:        []string{"PATH=" + programDir},
			Entrypoint: []string{installedPath(programs[0])},
			Labels: map[string]string{
				"org.opencontainers.image.source":  "https://github.com/matrix-connector/operator",
				"org.opencontainers.image.version": version,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func installedPath(program string) string { return path.Join(programDir, filepath.Base(program)) }

// fileSystem returns a tar of the programs and the CA roots, all owned by root so that the user can change nothing.
func fileSystem(programs []string) ([]byte, error) {
	var entries []entry
	for _, dir := range []string{"/etc", "/etc/ssl", "/etc/ssl/certs", "/usr", "/usr/local", programDir} {
		entries = append(entries, entry{dir, tar.TypeDir, 0o755, nil})
	}
	entries = append(entries, entry{rootsFile, tar.TypeReg, 0o644, caRoots()})
	for _, program := range programs {
		content, err := os.ReadFile(program)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{installedPath(program), tar.TypeReg, 0o755, content})
	}
	return pack(entries)
}

type entry struct {
	path    string
	kind    byte
	mode    int64
	content []byte
}

func pack(entries []entry) ([]byte, error) {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, e := range entries {
		header := &tar.Header{Name: strings.TrimPrefix(e.path, "/"), Typeflag: e.kind, Mode: e.mode, Size: int64(len(e.content)), ModTime: time.Unix(0, 0)}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(e.content); err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	return packed.Bytes(), nil
}

// caRoots returns Mozilla's roots as pinned in go.mod. Those that are trusted only in
// part are left out, since a PEM file cannot carry the limit.
func caRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
