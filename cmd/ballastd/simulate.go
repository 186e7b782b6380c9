package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/simreport"
	"github.com/ballast-sched/ballast/pkg/simulator"
	"github.com/ballast-sched/ballast/pkg/swf"
)

const maxSimulatedNodes = 1_000_000

// simulation is what `simulate` was asked for.
type simulation struct {
	schedulers, policyFiles []string
	pass                    string
	machine                 localNodes
	classes                 map[string]string
	accountsFile            string

	asJSON, quiet      bool
	jobsFile, htmlFile string
}

func simulateCommand() *cobra.Command {
	s := &simulation{}
	command := &cobra.Command{
		Use: "simulate TRACE", Short: "Replay a workload log through the scheduler, in virtual time",
		Long: "Replay a log in the Standard Workload Format (plain or gzipped; - for standard input) through the\n" +
			"scheduler, in virtual time. Several schedulers and policies are compared side by side.",
		Example: "  ballastd simulate KTH-SP2.swf.gz --scheduler easy,default --report kth.html\n" +
			"  ballastd workload | ballastd simulate - --nodes 320 --cpus 8 --memory 28000MB --domains 2 --policy site.toml",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one workload log: ballastd simulate TRACE; `ballastd workload` makes one up")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error { return s.run(args[0]) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&s.schedulers, "scheduler", nil, "`names` from fcfs, easy, conservative and default, which is a new cluster's (default \"default\", unless --policy is given)")
	flags.StringArrayVar(&s.policyFiles, "policy", nil, "a policy `file`; may be repeated")
	flags.StringVar(&s.pass, "pass", "instant", "the `rule` for events in one second: instant makes one pass after them all, event one after each")
	flags.UintVar(&s.machine.count, "nodes", 0, "replay on this many nodes, node00, node01 and so on (default: one pool of the header's MaxProcs)")
	flags.Uint32Var(&s.machine.cpus, "cpus", 0, "the CPUs of each node, or of the pool (default: the header's MaxProcs, shared out)")
	flags.Func("memory", "the `size` of each node's memory, such as 28000MB (default: memory is ignored)",
		func(text string) error { return s.machine.memory.UnmarshalText([]byte(text)) })
	flags.UintVar(&s.machine.domains, "domains", 1, "share the nodes out among this many network domains")
	flags.StringToStringVar(&s.classes, "classes", nil, "put the log's queues in the policy's classes, given as `1=short,2=long`")
	flags.StringVar(&s.accountsFile, "accounts", "", "a CSV `file` of accounts, shares and levels, for a log that names its users and groups")
	flags.BoolVar(&s.asJSON, "json", false, "print one JSON object, or for several policies an array of them")
	flags.StringVar(&s.jobsFile, "jobs-out", "", "write each job's number and, after a tab, its wait in seconds under each policy to a `file`")
	flags.StringVar(&s.htmlFile, "report", "", "write a web page with plots to a `file`")
	flags.BoolVarP(&s.quiet, "quiet", "q", false, "show no progress")
	return command
}

func (s *simulation) run(trace string) error {
	config, err := s.config()
	if err = errors.Join(err, s.checkOutputs(trace)); err != nil {
		return err
	}
	runs, err := s.runs()
	if err != nil {
		return err
	}
	report := &simreport.Report{Log: filepath.Base(trace), Runs: runs}
	if trace == "-" {
		trace, report.Log = "/dev/stdin", "standard input"
	}
	log, err := readTrace(trace)
	if err != nil {
		return fmt.Errorf("%s: %w", report.Log, err)
	}
	if config.Nodes, err = s.nodes(log); err != nil {
		return err
	}
	if s.accountsFile != "" {
		if err := withAccounts(&config, s.accountsFile, log); err != nil {
			return err
		}
	}
	if err := s.replay(log, config, runs); err != nil {
		return fmt.Errorf("%s: %w", report.Log, err)
	}
	return s.present(report, log, config.Nodes)
}

func (s *simulation) config() (config simulator.Config, err error) {
	var known bool
	if config.Pass, known = map[string]simulator.PassRule{"instant": simulator.Instant, "event": simulator.EachEvent}[strings.ToLower(s.pass)]; !known {
		return config, fmt.Errorf("--pass is instant or event, not %q", s.pass)
	}
	classes := map[int64]string{}
	for queue, class := range s.classes {
		number, err := strconv.ParseInt(queue, 10, 64)
		if err != nil {
			return config, fmt.Errorf("--classes: %q is not a queue's number: write them like 1=short,2=long", queue)
		}
		classes[number] = class
	}
	if len(classes) > 0 {
		config.Describe = func(record *swf.Record, request *pb.Request) { request.Class = classes[record.Queue] }
	}
	return config, nil
}

// runs lists the policies to compare: the named schedulers, then the files.
func (s *simulation) runs() (runs []simreport.Run, err error) {
	if len(s.schedulers)+len(s.policyFiles) == 0 {
		s.schedulers = []string{"default"}
	}
	for _, name := range s.schedulers {
		name = strings.ToLower(strings.TrimSpace(name))
		text, known := simulator.Preset(name)
		if !known {
			return nil, fmt.Errorf("there is no scheduler %q: choose fcfs, easy, conservative or default, or give a file with --policy", name)
		}
		runs = append(runs, simreport.Run{Name: name, Policy: text})
	}
	for _, path := range s.policyFiles {
		text, err := readPolicy(path)
		if err != nil {
			return nil, err
		}
		name := filepath.Base(path)
		if slices.ContainsFunc(s.policyFiles, func(other string) bool { return other != path && filepath.Base(other) == name }) {
			name = path
		}
		runs = append(runs, simreport.Run{Name: name, Policy: text})
	}
	if s.htmlFile != "" && len(runs) > simreport.MaxRuns {
		return nil, fmt.Errorf("a report compares %d policies at most: give fewer", simreport.MaxRuns)
	}
	return runs, nil
}

func readTrace(path string) (*swf.Log, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the file
	}
	defer file.Close()
	log, err := swf.Read(file)
	if err == nil && len(log.Records) == 0 {
		err = errors.New("the log holds no jobs")
	}
	return log, err
}

// nodes returns the machine that the flags describe; nil for the header's.
func (s *simulation) nodes(log *swf.Log) ([]*pb.NodeSpec, error) {
	m := s.machine
	count := max(m.count, 1)
	switch {
	case m.count > maxSimulatedNodes || uint64(m.cpus)*uint64(count) >= math.MaxInt32:
		return nil, fmt.Errorf("the machine can have %d nodes and %d CPUs at most", maxSimulatedNodes, math.MaxInt32-1)
	case m.domains == 0 || m.domains > count:
		return nil, errors.New("--domains must be between 1 and the number of --nodes")
	case m.count == 0 && m.cpus == 0 && m.memory == 0:
		return nil, nil
	}
	cpus := cmp.Or(m.cpus, uint32(min(log.Number("MaxProcs"), math.MaxInt32-1)/int64(count)))
	if m.cpus == 0 && (cpus == 0 || log.Number("MaxProcs")%int64(count) != 0) {
		return nil, fmt.Errorf("the header's MaxProcs, %d, does not share out among %d nodes: give --cpus", log.Number("MaxProcs"), count)
	}
	if m.memory == 0 {
		for i := range log.Records {
			log.Records[i].RequestedMemoryKB = swf.Unknown
		}
	}
	nodes := make([]*pb.NodeSpec, count)
	for i := range count {
		nodes[i] = &pb.NodeSpec{Name: nodeName(i), Domain: m.domainOf(i), Cpus: cpus, MemoryMb: uint64(m.memory), Arch: runtime.GOARCH, Os: runtime.GOOS}
	}
	return nodes, nil
}

// replay fills in each run's result, as many at a time as there are processors.
func (s *simulation) replay(log *swf.Log, config simulator.Config, runs []simreport.Run) error {
	progress := newProgress(len(runs), s.quiet)
	defer progress.clear()
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range runs {
		run, config := &runs[i], config
		config.Policy, config.Progress = run.Policy, progress.of(i)
		group.Go(func() (err error) {
			if run.Result, err = simulator.Replay(log, config); err == nil && len(run.Jobs) == 0 {
				notes := (&simreport.Report{Runs: []simreport.Run{*run}}).Notes()
				err = fmt.Errorf("no job ran under %s. %s", run.Name, strings.Join(notes, " "))
			}
			return err
		})
	}
	return group.Wait()
}
