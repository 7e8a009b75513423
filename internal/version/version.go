// Package version says which release a program was built from.
package version

import "runtime/debug"

// version is set by the linker.
var version string

// String returns the release: the linker's word, else the module's version, else "dev".
func String() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
