package client_test

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/ballast-sched/ballast/pkg/api"
)

// TestMain gives the example a real cluster. Package clustertest needs a test, which an example is not.
func TestMain(m *testing.M) {
	if err := withCluster(func() { m.Run() }); err != nil {
		log.Fatal(err)
	}
}

func withCluster(run func()) error {
	dir, err := os.MkdirTemp("", "ballast-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if output, err := exec.Command("go", "build", "-o", dir, "../../cmd/ballastd").CombinedOutput(); err != nil {
		return fmt.Errorf("building ballastd: %w\n%s", err, output)
	}
	server := exec.Command(filepath.Join(dir, "ballastd"), "up", "--dir", dir)
	server.Env, server.Stderr = []string{"PATH=" + os.Getenv("PATH"), "BALLAST_LOG_LEVEL=warn"}, os.Stderr
	ready, err := server.StdoutPipe()
	if err = errors.Join(err, os.Setenv("BALLAST_SOCKET", filepath.Join(dir, api.SocketName))); err == nil {
		err = server.Start()
	}
	if err != nil {
		return err
	}
	if _, err = bufio.NewReader(ready).ReadString('\n'); err == nil {
		run()
	}
	return errors.Join(err, server.Process.Signal(syscall.SIGTERM), server.Wait())
}
