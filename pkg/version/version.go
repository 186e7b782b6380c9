// Package version names the release.
package version

// Version is the release of this build. The linker's -X flag can set it.
var Version = "0.1.0"
