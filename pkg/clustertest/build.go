// Package clustertest runs real clusters from freshly built binaries, for tests that use Ballast as people do.
package clustertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Bin holds the binaries and the commands' links, where every user can run them. Main sets it.
var Bin string

// Root is the module's directory. Main sets it.
var Root string

// Main builds the binaries and runs a package's tests. Call it from TestMain.
func Main(m *testing.M) {
	err := build()
	status := 1
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, "building the binaries:", err)
	}
	_ = os.RemoveAll(Bin) // a leftover in the temporary directory fails no test
	os.Exit(status)
}

func build() (err error) {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/ballast-sched/ballast").Output()
	if err != nil {
		return err
	}
	Root = strings.TrimSpace(string(module))
	if Bin, err = os.MkdirTemp("", "ballast-bin-"); err != nil {
		return err
	}
	// Building in place spares the linker when nothing has changed; the copy is for users who cannot enter the checkout.
	for _, args := range [][]string{{"make", "-s", "-C", Root, "build"}, {"cp", "-a", filepath.Join(Root, "bin") + "/.", Bin}, {"chmod", "-R", "a+rX", Bin}} {
		if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", args, err, output)
		}
	}
	return nil
}
