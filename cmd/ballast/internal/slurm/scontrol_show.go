package slurm

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/hostlist"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/slurm"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func (s *scontrol) show(ctx context.Context, words []string) error {
	if len(words) == 0 {
		return errors.New("say what to show: job, node, partition, config, hostnames or hostlist")
	}
	word, name, named := strings.Cut(words[0], "=")
	if words = words[1:]; named {
		words = append(words, name)
	}
	entity, err := keyword(word, "jobs", "jobid", "nodes", "nodename", "partitions", "partitionname", "config", "hostnames", "hostlist", "hostlistsorted")
	if err != nil {
		return err
	}
	out, list := cli.Stdout(), strings.Join(words, ",")
	switch entity {
	case "jobs", "jobid":
		err = s.showJobs(ctx, out, words)
	case "nodes", "nodename":
		err = s.showNodes(ctx, out, list)
	case "partitions", "partitionname":
		err = s.showPartitions(ctx, out, list)
	case "config":
		err = s.showConfig(ctx, out)
	default:
		err = showHosts(out, entity, list)
	}
	return cmp.Or(err, out.Flush())
}

func showHosts(out *bufio.Writer, entity, list string) error {
	if strings.HasPrefix(list, "/") {
		data, err := caller(false).ReadFile(list)
		if list = string(data); err != nil {
			return err
		}
	}
	hosts, err := hostlist.Expand(cmp.Or(list, os.Getenv("SLURM_JOB_NODELIST")))
	if err != nil || len(hosts) == 0 {
		return cmp.Or(err, errors.New("the list of hosts is empty: give one, or run this in a job"))
	}
	if entity == "hostlistsorted" {
		slices.SortFunc(hosts, hostlist.Compare)
	}
	if entity != "hostnames" {
		hosts = []string{hostlist.Compress(hosts)}
	}
	for _, host := range hosts {
		fmt.Fprintln(out, cli.Text(host))
	}
	return nil
}

// record prints lines of Key=Value words, leaving out empty ones.
func (s *scontrol) record(out *bufio.Writer, lines ...string) {
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	for i, line := range lines {
		lines[i] = cli.Text(line)
	}
	fmt.Fprintln(out, strings.Join(lines, either(s.oneLine, " ", "\n   "))+either(s.oneLine, "", "\n"))
}

func (s *scontrol) showJobs(ctx context.Context, out *bufio.Writer, ids []string) (err error) {
	request := &pb.JobsRequest{Selection: &pb.Selection{}, IncludeEnded: true, Details: true, Reasons: true, Fold: true}
	if len(ids) > 0 {
		if request.Selection, err = s.jobsNamed(ctx, ids); err != nil {
			return err
		}
	}
	found, users := false, accountIDs{}
	for r, err := range rows(s.client.Steps(ctx, request), func(client.Step) bool { return true }, true) {
		if err != nil {
			return err
		}
		s.record(out, jobRecord(r, users)...)
		found = true
	}
	switch {
	case found:
	case len(ids) > 0:
		return fmt.Errorf("%w: job %s is not in the queue; sacct shows jobs that have ended", errInvalidJob, strings.Join(ids, ","))
	default:
		fmt.Fprintln(out, "No jobs in the system")
	}
	return nil
}

func jobRecord(r row, users accountIDs) []string {
	job, request, owner, why := number(r.Job.GetId()), r.Request, users.of(r.Job.GetUser()), cli.Why(r.Step)
	id := r.id()
	if array := r.Job.GetArray(); array != nil {
		id = job + " ArrayJobId=" + job + " ArrayTaskId=" + r.indexes() + either(array.GetMaxRunning() > 0, " ArrayTaskThrottle="+number(array.GetMaxRunning()), "")
	}
	memory, perCPU := r.memoryAsked()
	perNode := r.counters(pb.Per_PER_NODE)
	return []string{
		"JobId=" + id + " JobName=" + r.Job.GetName(),
		"UserId=" + r.Job.GetUser() + "(" + owner.Uid + ") GroupId=" + orNull(request.GetGroup()) + "(" + owner.Gid + ")",
		"Nice=" + number(slurm.Niceness(r.GetUserPriority())) + " Account=" + orNull(request.GetAccount()) + " QOS=" + orNull(request.GetQos()),
		"JobState=" + stateOf(r.Step).String() + " Reason=" + reasonWord(r.Step) + " Dependency=" + orNull(r.dependency()),
		"Requeue=" + either(r.GetDetails().GetNoRequeue(), "0", "1") + " Restarts=" + number(r.restarts()) +
			" BatchFlag=" + either(r.launch().GetInteractive(), "0", "1") + " ExitCode=" + exitText(r.GetResult()),
		"RunTime=" + clock(r.elapsed()) + " TimeLimit=" + limitText(request.GetWallLimitS(), clock, "UNLIMITED"),
		"SubmitTime=" + moment(r.Job.GetSubmittedMs(), "Unknown") + " EligibleTime=" + moment(r.eligibleMs(), "Unknown"),
		"StartTime=" + moment(r.startedMs(), "Unknown") + " EndTime=" + moment(r.endMs(), "Unknown"),
		"Partition=" + request.GetClass() + " AllocNode=" + r.Job.GetSubmitHost(),
		"NodeList=" + r.nodeList(),
		either(r.batchHost() != "", "BatchHost="+r.batchHost(), ""),
		"NumNodes=" + number(r.nodes()) + " NumCPUs=" + number(cli.CPUs(r.Step)) + " NumTasks=" + number(cli.Tasks(r.Step)) +
			" CPUs/Task=" + number(max(request.GetCpusPerTask(), 1)),
		"TRES=" + r.tres(),
		either(perCPU, "MinMemoryCPU=", "MinMemoryNode=") + size(memory),
		"Features=" + orNull(request.GetRequirements()),
		either(request.GetReservation() != "", "Reservation="+request.GetReservation(), ""),
		"OverSubscribe=" + r.overSubscribe() + " Licenses=" + orNull(r.counters(pb.Per_PER_UNSPECIFIED)),
		"Command=" + r.command(),
		"WorkDir=" + r.launch().GetDirectory(),
		either(r.GetComment() != "", "Comment="+r.GetComment(), ""),
		"StdErr=" + r.launch().GetError(),
		"StdIn=" + r.launch().GetInput(),
		"StdOut=" + r.launch().GetOutput(),
		either(perNode != "", "TresPerNode="+perNode, ""),
		either(why != "", "SystemComment="+why, ""),
	}
}

func (s *scontrol) showNodes(ctx context.Context, out *bufio.Writer, list string) error {
	names, err := hostlist.Expand(list)
	if err != nil {
		return err
	}
	response, err := cli.NamedNodes(ctx, s.client, names)
	for _, node := range response.GetNodes() {
		spec, state := node.GetSpec(), strings.ToUpper(useOf(node).String())
		if nodeStateOf(node) == down {
			state = "DOWN"
		}
		state += either(node.GetMode() == pb.NodeMode_NODE_MODE_DRAINED, "+DRAIN", "") + either(node.GetConnected(), "", "+NOT_RESPONDING")
		features := orNull(strings.Join(spec.GetFeatures(), ","))
		s.record(out,
			"NodeName="+spec.GetName()+" Arch="+strings.NewReplacer("amd64", "x86_64", "arm64", "aarch64").Replace(spec.GetArch()),
			fmt.Sprintf("CPUAlloc=%d CPUEfctv=%d CPUTot=%[2]d CPULoad=%.2f", node.GetUsedCpus(), spec.GetCpus(), node.GetLoad()),
			"AvailableFeatures="+features, "ActiveFeatures="+features, "Gres="+orNull(gres(spec)),
			fmt.Sprintf("RealMemory=%d AllocMem=%d FreeMem=%d", spec.GetMemoryMb(), node.GetUsedMemoryMb(), freeMemory(node)),
			"State="+state+" TmpDisk="+number(spec.GetDiskKb()>>10),
			"Partitions="+strings.Join(node.GetClasses(), ","),
			"CfgTRES=cpu="+number(spec.GetCpus())+",mem="+size(spec.GetMemoryMb())+either(spec.GetGpus() > 0, ",gres/gpu="+number(spec.GetGpus()), ""),
			"AllocTRES="+either(node.GetSteps() > 0, "cpu="+number(node.GetUsedCpus())+",mem="+size(node.GetUsedMemoryMb()), "")+
				either(node.GetUsedGpus() > 0, ",gres/gpu="+number(node.GetUsedGpus()), ""),
			either(nodeReason(node) != "", "Reason="+nodeReason(node), ""),
		)
	}
	return err
}

func (s *scontrol) showPartitions(ctx context.Context, out *bufio.Writer, name string) error {
	site, err1 := loadSite(ctx, s.client)
	response, err2 := s.client.Nodes(ctx)
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	found := false
	for _, class := range site.policy.ClassList() {
		if name != "" && name != class.Name {
			continue
		}
		members := nodeGroup{nodes: slices.DeleteFunc(slices.Clone(response.GetNodes()), func(node *pb.NodeInfo) bool { return !class.Has(node.GetSpec()) })}
		s.record(out,
			"PartitionName="+class.Name,
			"AllowGroups="+cmp.Or(strings.Join(class.Groups, ","), "ALL")+" AllowAccounts="+cmp.Or(strings.Join(class.Accounts, ","), "ALL"),
			"Default="+either(class.Name == site.policy.DefaultClassName(), "YES", "NO"),
			"DefaultTime="+limitText(class.DefaultWallLimit.Seconds(), clock, "NONE"),
			"MaxNodes="+limitText(int64(class.MaxNodes), number, "UNLIMITED")+" MaxTime="+limitText(class.MaxWallLimit.Seconds(), clock, "UNLIMITED"),
			"Nodes="+orNull(nodeNames(members.nodes)),
			"State="+either(site.paused(class.Name), "DOWN", "UP")+" TotalCPUs="+number(members.tally(true)[3])+" TotalNodes="+number(len(members.nodes)),
		)
		found = true
	}
	if !found {
		return fmt.Errorf("there is no partition %s: sinfo lists them", jobfile.Quote(name))
	}
	return nil
}

func (s *scontrol) showConfig(ctx context.Context, out *bufio.Writer) error {
	site, err := loadSite(ctx, s.client)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Configuration data as of %s\n", moment(time.Now().UnixMilli(), ""))
	for _, setting := range [][2]string{
		{"AccountingStorageType", "accounting_storage/slurmdbd"}, // tells tools that sacct works
		{"BallastVersion", site.GetVersion()},
		{"ClusterName", site.GetCluster()},
		{"KillWait", "30 sec"},
		{"MaxArraySize", "2000000"},
		{"SLURM_VERSION", release},
	} {
		fmt.Fprintf(out, "%-23s = %s\n", setting[0], cli.Text(setting[1]))
	}
	return nil
}
