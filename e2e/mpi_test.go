package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ballast-sched/ballast/pkg/clustertest"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// mpiHost turns new namespaces into host $1, on the bridge of process $2, and then into its agent.
const mpiHost = `set -e
hostname host$1
mount --bind hosts /etc/hosts
mount -t sysfs sysfs /sys
ip link set lo up
ip link add eth0 type veth peer name port$1 netns $2
nsenter -t $2 -n ip link set port$1 master bridge0 up
ip address add 192.168.77.$1/24 dev eth0
ip link set eth0 up
echo; read go
BALLAST_SOCKET= BALLAST_NODE_NAME=host$1 BALLAST_NODE_CPUS=2 BALLAST_NODE_SHARES_MACHINE=true BALLAST_NODE_FEATURES=apart exec ballastd node-agent --dir "$3"`

// mpiHosts adds agents that have networks and names of their own, and reach only each other and the bus.
func mpiHosts(t *testing.T, c *clustertest.Cluster, count int) {
	t.Helper()
	bridge := c.Command("unshare", "--net", "sh", "-c", "ip link add bridge0 up type bridge && echo && exec sleep 1000")
	tasksBackground(t, bridge, 1)
	hosts := "127.0.0.1 localhost\n"
	for i := 1; i <= count; i++ {
		hosts += fmt.Sprintf("192.168.77.%d host%[1]d\n", i)
	}
	c.Write("hosts", hosts)
	_, bus, _ := strings.Cut(c.Server.Ready, "bus=")
	_, bus, _ = strings.Cut(strings.Fields(bus)[0], "//")
	for i := 1; i <= count; i++ {
		host := c.Command("unshare", "--net", "--uts", "--mount", "sh", "-c", mpiHost, "sh", strconv.Itoa(i), strconv.Itoa(bridge.Process.Pid), c.Dir)
		proceed, _ := host.StdinPipe()
		host.Stderr = os.Stderr
		_, said := tasksBackground(t, host, 1)
		t.Cleanup(func() {
			c.CancelAll()
			_ = host.Process.Signal(syscall.SIGTERM) // Wait tells
			if err := host.Wait(); err != nil {
				t.Error(err)
			}
		})
		mpiForward(t, host.Process.Pid, bus)
		fmt.Fprintln(proceed)
		var word string
		if _, err := fmt.Fscan(said, &word); word != "ready" {
			t.Fatal(word, err)
		}
	}
}

// mpiForward makes a loopback address of the test's reachable from a process's network.
func mpiForward(t *testing.T, pid int, address string) {
	t.Helper()
	var listener net.Listener
	listened := make(chan error)
	go func() {
		runtime.LockOSThread()
		own, _ := os.Open("/proc/thread-self/ns/net") // Setns reports a failure of either
		theirs, _ := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
		defer own.Close()
		defer theirs.Close()
		err := unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			listener, err = net.Listen("tcp", address)
		}
		if unix.Setns(int(own.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		listened <- err
	}()
	if err := <-listened; err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either end closes the other
		to.Close()
	}
	go func() {
		for inner, err := listener.Accept(); err == nil; inner, err = listener.Accept() {
			if outer, err := net.Dial("tcp", address); err == nil {
				go pump(inner, outer)
				go pump(outer, inner)
			}
		}
	}()
}

func TestMPIAcrossNetworks(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"mpicc.mpich", "mpicc.openmpi", "ip", "nsenter"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("needs", program)
		}
	}
	if exec.Command("unshare", "--net", "--uts", "--mount", "true").Run() != nil {
		t.Skip("needs the right to make namespaces")
	}
	c := clustertest.Start(t)
	mpiHosts(t, c, 4)
	for _, library := range []string{"mpich", "openmpi"} {
		c.Run("mpicc."+library, "-o", library, filepath.Join(clustertest.Root, "e2e/testdata/allreduce.c"))
	}
	// MPICH is left to choose its transport. Before 4.2 it can hang in MPI_Finalize over UCX's TCP under any
	// launcher, when one rank waits at the last barrier while another waits for it to confirm a disconnect.
	keywords := []string{`requirements = Feature == "apart"`, "environment = OMPI_MCA_mpi_yield_when_idle=1", "wall_clock_limit = 80"}
	owner := c.As("nobody")
	for name, command := range map[string]string{
		"MPICH with its mpirun":    "mpirun.mpich ./mpich",
		"MPICH with srun":          "srun ./mpich",
		"MPICH with poe":           "poe ./mpich",
		"Open MPI with its mpirun": "mpirun.openmpi --bind-to none ./openmpi",
		"Open MPI through llspawn": "mpirun.openmpi --bind-to none --mca plm rsh --mca plm_rsh_agent llspawn ./openmpi",
	} {
		t.Run(name, func(t *testing.T) {
			var want []string
			for rank := range 8 {
				want = append(want, fmt.Sprintf("rank %d of 8 on host%d: sum 36", rank, rank/2+1))
			}
			tasksExpectLines(t, openMPIRace.ReplaceAllString(tasksBatch(t, owner, 4, command, keywords...), ""), want...)
		})
	}
	for command, want := range map[string]string{
		"srun -n2 ./openmpi":     "MPI_Init",
		"srun -n2 ./mpich abort": "MPI_Abort with code 42",
		"poe ./mpich desert":     "without calling MPI_Finalize",
	} {
		t.Run(command, func(t *testing.T) {
			job := tasksSubmit(t, owner, 2, command, keywords...)
			tasksExpectEnd(t, c, job, pb.Outcome_OUTCOME_FAILED)
			if output := tasksOutput(c, job); !strings.Contains(output, want) || strings.Contains(output, "sum") {
				t.Error(output)
			}
		})
	}
}

// openMPIRace is the warning that mpirun prints when its child has already exec'd by the time it sets the child's group.
var openMPIRace = regexp.MustCompile(`(?m)^\[\S+\] plm:rsh: Warning: setpgid\(\d+,\d+\) failed in parent with errno=Permission denied\(13\)\n`)
