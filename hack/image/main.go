// Command image packs static programs into container images, with no base image and no daemon.
//
//	image --archive FILE NAME=PROGRAM[,PROGRAM...]...   writes one file for docker load or kind load
//	image --push NAME=PROGRAM[,PROGRAM...]...           pushes one multi-architecture index per name
//
// Programs of one architecture share an image, and the first is its entry point.
// A push uses the credentials of docker login.
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	archive := flag.String("archive", "", "write the images to this file")
	push := flag.Bool("push", false, "push the images to their registry")
	flag.Parse()
	if err := run(*archive, *push, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(archive string, push bool, specs []string) error {
	if len(specs) == 0 || push == (archive != "") {
		return errors.New("give --archive FILE or --push, and then NAME=PROGRAM[,PROGRAM...] for each image")
	}
	archived := map[name.Tag]v1.Image{}
	for _, spec := range specs {
		reference, programs, _ := strings.Cut(spec, "=")
		tag, err := name.NewTag(reference, name.StrictValidation)
		if err != nil {
			return err
		}
		images, err := build(tag.TagStr(), strings.Split(programs, ","))
		if err != nil {
			return fmt.Errorf("%s: %w", tag, err)
		}
		switch {
		case push:
			if err := pushIndex(tag, images); err != nil {
				return fmt.Errorf("pushing %s: %w", tag, err)
			}
		case len(images) > 1:
			return fmt.Errorf("%s: an archive holds one architecture", tag)
		default:
			archived[tag] = images[0]
		}
	}
	if push {
		return nil
	}
	return writeArchive(archive, archived)
}

// writeArchive sorts the files, which tarball writes in the order of a map, so that equal images give equal bytes.
func writeArchive(path string, images map[name.Tag]v1.Image) error {
	var unsorted bytes.Buffer
	if err := tarball.MultiWrite(images, &unsorted); err != nil {
		return err
	}
	var entries []entry
	reader := tar.NewReader(&unsorted)
	for header, err := reader.Next(); !errors.Is(err, io.EOF); header, err = reader.Next() {
		if err != nil {
			return err
		}
		content, err := io.ReadAll(reader)
		if err != nil {
			return err
		}
		entries = append(entries, entry{header.Name, header.Typeflag, header.Mode, content})
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.path, b.path) })
	sorted, err := pack(entries)
	if err != nil {
		return err
	}
	return os.WriteFile(path, sorted, 0o644)
}

func pushIndex(tag name.Tag, images []v1.Image) error {
	var index v1.ImageIndex = empty.Index
	for _, image := range images {
		config, err := image.ConfigFile()
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	fmt.Printf("%s@%s\n", tag, digest)
	return nil
}
