package moab

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

func (o *Options) setResources(list string) error {
	for _, item := range items(list) {
		name, value, _ := strings.Cut(item, "=")
		if err := o.setResource(name, value); err != nil {
			return err
		}
	}
	return nil
}

// items splits a list at the commas that come before a name=, since a value may hold commas of its own.
func items(list string) []string {
	var groups [][]string
	for _, part := range getopt.Split(list) {
		if last := len(groups) - 1; last >= 0 && !strings.Contains(part, "=") {
			groups[last] = append(groups[last], part)
		} else {
			groups = append(groups, []string{part})
		}
	}
	joined := make([]string, len(groups))
	for i, group := range groups {
		joined[i] = strings.Join(group, ",")
	}
	return joined
}

func (o *Options) setAttributes(list string) error {
	for _, item := range items(list) {
		name, value, _ := strings.Cut(item, "=")
		if !strings.EqualFold(name, "x") {
			if err := o.setResource(name, value); err != nil {
				return err
			}
			continue
		}
		for extension := range strings.SplitSeq(value, ";") {
			end := strings.IndexAny(extension+":", ":=")
			if err := o.setResource(extension[:end], extension[min(end+1, len(extension)):]); err != nil {
				return err
			}
		}
	}
	return nil
}

func resourceNames() []string {
	return strings.Fields(`nodes procs select ppn tpn ncpus gpus walltime mem pmem vmem pvmem cput pcput file feature hostlist excludenodes
		qos advres gres software naccesspolicy place depend signal group_list umask partition`)
}

func (o *Options) setResource(name, value string) (err error) {
	r, request := &o.resources, o.step.GetRequest()
	names := func() []string {
		return strings.FieldsFunc(value, func(c rune) bool { return strings.ContainsRune(":+,&", c) })
	}
	switch name = strings.ToLower(strings.TrimSpace(name)); name {
	case "nodes":
		err = r.setNodes(value)
	case "select":
		err = r.setChunks(value)
	case "procs", "ttc":
		r.procs, err = jobfile.Count(value, 1)
	case "ppn", "tpn", "ncpus":
		r.perNode, err = jobfile.Count(value, 1)
	case "gpus", "ngpus":
		request.GpusPerNode, err = jobfile.Count(value, 0)
	case "walltime":
		if request.WallLimitS, err = Seconds(value); strings.EqualFold(value, "infinity") {
			request.WallLimitS, err = -1, nil
		}
	case "mem":
		r.memoryMB, err = megabytes(value)
	case "vmem":
		r.virtualMB, err = megabytes(value)
	case "pmem":
		r.taskMemoryMB, err = megabytes(value)
	case "pvmem", "cput", "pcput":
		err = o.setLimit(name, value)
	case "file":
		r.diskMB, err = megabytes(value)
	case "feature", "features":
		r.features = names()
	case "hostlist", "host":
		r.hosts = names()
	case "excludenodes":
		r.excluded = names()
	case "qos":
		request.Qos = value
	case "advres":
		request.Reservation = value
	case "group_list":
		request.Group, _, _ = strings.Cut(value, "@")
	case "gres", "software":
		request.Resources, err = amounts(request.GetResources(), value)
	case "naccesspolicy":
		request.Sharing, err = accessPolicy(value)
	case "place":
		if jobfile.SetHint(o.step, name, value); strings.Contains(value, "excl") {
			request.Sharing = pb.Sharing_SHARING_EXCLUSIVE
		}
	case "depend":
		o.step.DependencyText = value
		o.step.Dependency, err = dependency(value)
	case "signal":
		o.step.Launch.Warning, err = warning(value)
	case "umask":
		var mask uint64
		if mask, err = strconv.ParseUint(value, 8, 9); err != nil {
			err = fmt.Errorf("%s is not an octal mask such as 022", jobfile.Quote(value))
		}
		o.spec.Umask = new(uint32(mask))
	case "partition":
		if !strings.EqualFold(value, "all") {
			err = errors.New("not supported: choose nodes with -q CLASS or feature=")
		}
	case "nodeset", "nodesetisoptional", "nodeallocationpolicy", "nallocpolicy", "nmatchpolicy", "taskdistpolicy", "minwclimit", "cpuclock":
		jobfile.SetHint(o.step, name, value)
	default:
		return fmt.Errorf("%s is not a supported resource or attribute%s", jobfile.Quote(name), jobfile.DidYouMean(name, resourceNames()))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func megabytes(text string) (uint64, error) {
	bytes, err := jobfile.Size(text, jobfile.MB)
	return jobfile.Megabytes(bytes), err
}

func (o *Options) setLimit(name, text string) error {
	kind := pb.LimitKind_LIMIT_KIND_JOB_CPU
	amount, err := Seconds(text)
	switch name {
	case "pcput":
		kind = pb.LimitKind_LIMIT_KIND_CPU
	case "pvmem":
		kind = pb.LimitKind_LIMIT_KIND_AS
		amount, err = jobfile.Size(text, jobfile.MB)
	}
	launch := o.step.GetLaunch()
	others := slices.DeleteFunc(launch.GetLimits(), func(limit *pb.ProcessLimit) bool { return limit.GetKind() == kind })
	launch.Limits = append(others, &pb.ProcessLimit{Kind: kind, Hard: &amount, Soft: &amount})
	return err
}

// amounts adds counters written as name, name:2 or name+2, with % or commas between them.
func amounts(list []*pb.Amount, text string) ([]*pb.Amount, error) {
	const most = 100
	for _, item := range getopt.Split(strings.ReplaceAll(text, "%", ",")) {
		name, number, counted := strings.Cut(strings.Replace(item, "+", ":", 1), ":")
		if !counted {
			number = "1"
		}
		count, err := jobfile.Count(number, 1)
		if err != nil {
			return nil, err
		}
		list = slices.DeleteFunc(list, func(amount *pb.Amount) bool { return amount.GetName() == name })
		if list = append(list, &pb.Amount{Name: name, Count: uint64(count)}); len(list) > most {
			return nil, fmt.Errorf("a job may name at most %d counters", most)
		}
	}
	return list, nil
}

func accessPolicy(policy string) (pb.Sharing, error) {
	switch strings.ToLower(policy) {
	case "shared":
		return pb.Sharing_SHARING_UNSPECIFIED, nil
	case "singleuser":
		return pb.Sharing_SHARING_SINGLE_USER, nil
	case "singlejob":
		return pb.Sharing_SHARING_EXCLUSIVE, nil
	}
	return 0, fmt.Errorf("%s is not supported: use shared, singleuser or singlejob", jobfile.Quote(policy))
}

func warning(text string) (*pb.Warning, error) {
	name, lead, _ := strings.Cut(text, "@")
	signal, err1 := jobfile.Signal(name)
	seconds, err2 := Seconds(cmp.Or(lead, "60"))
	return &pb.Warning{Signal: signal, BeforeS: seconds, ScriptOnly: true}, cmp.Or(err1, err2)
}

// dependency reads kinds and ids, such as afterok:41:42,afterany:43. An id alone waits for success.
func dependency(text string) (*pb.Condition, error) {
	kinds := map[string]pb.After{
		"after": pb.After_AFTER_START, "afterstart": pb.After_AFTER_START,
		"afterany": pb.After_AFTER_END, "aftercompletion": pb.After_AFTER_END,
		"afterok": pb.After_AFTER_SUCCESS, "aftersuccess": pb.After_AFTER_SUCCESS,
		"afternotok": pb.After_AFTER_FAILURE, "afterfailure": pb.After_AFTER_FAILURE,
	}
	var conditions []*pb.Condition
	after := pb.After_AFTER_SUCCESS
	for _, word := range getopt.Split(strings.ReplaceAll(text, ":", ",")) {
		if kind, known := kinds[strings.TrimSuffix(strings.ToLower(word), "array")]; known {
			after = kind
			continue
		}
		id, _, _ := strings.Cut(strings.TrimPrefix(word, "Moab."), ".")
		more, err := jobfile.AfterJobs(after, []string{id})
		if err != nil {
			return nil, fmt.Errorf("%s is neither a job's number nor one of after, afterany, afterok and afternotok", jobfile.Quote(word))
		}
		conditions = append(conditions, more...)
	}
	if len(conditions) == 0 {
		return nil, fmt.Errorf("%s names no job: write it like afterok:41", jobfile.Quote(text))
	}
	return jobfile.All(conditions), nil
}
