// Package version names the release.
package version

// Version is the release of this build.
const Version = "0.1.0"
