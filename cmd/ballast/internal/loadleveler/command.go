package loadleveler

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/version"
)

// command is one of the programs. They have an option syntax that no flag library reads:
// a list follows its flag as separate words, as in `llq -u ann bob -f %id %st`.
type command struct {
	name, operands string
	summary, about string
	examples       string
	options        []option
	// signed lets a word such as -10 be an operand.
	signed bool
	run    func(context.Context, *invocation) error
}

type option struct {
	flag string
	// value names what follows the flag, in help.
	value string
	takes arity
	help  string
}

// arity is how many of the words after a flag belong to it.
type arity int

const (
	none arity = iota
	one
	names  // up to the next flag or job id
	words  // up to the next flag
	fields // those that start with %
)

var (
	quiet     = option{"-q", "", none, "print nothing but errors"}
	byUser    = option{"-u", "USER...", names, "the steps of these users"}
	byHost    = option{"-h", "HOST...", names, "the steps submitted from these hosts"}
	onCluster = option{"-X", "CLUSTER", one, "the cluster to talk to, which must be this one"}
)

// invocation is a command line, read.
type invocation struct {
	*client.Client
	name     string
	flags    map[string][]string
	operands []string
}

func (in *invocation) has(flag string) bool {
	_, given := in.flags[flag]
	return given
}

// list returns a flag's words, which may also be joined by commas.
func (in *invocation) list(flag string) []string {
	return strings.FieldsFunc(strings.Join(in.flags[flag], ","), func(r rune) bool { return r == ',' || r == ' ' })
}

// say prints the line that ends a command which changed something.
func (in *invocation) say(format string, args ...any) error {
	if in.has(quiet.flag) {
		return nil
	}
	_, err := fmt.Printf("%s: %s\n", in.name, cli.Text(fmt.Sprintf(format, args...)))
	return err
}

func (in *invocation) cluster(ctx context.Context) (*pb.ClusterResponse, error) {
	return client.Call(ctx, in.Client, api.Cluster, &pb.ClusterRequest{})
}

// selection is the steps that the job ids and the flags -u and -h pick.
func (in *invocation) selection(ids []string) (*pb.Selection, error) {
	jobs, err := cli.JobRefs(ids)
	selection := &pb.Selection{Jobs: jobs, Users: in.list(byUser.flag)}
	for _, host := range in.list(byHost.flag) {
		selection.SubmitHosts = append(selection.SubmitHosts, shortHost(host))
	}
	return selection, err
}

func shortHost(name string) string {
	short, _, _ := strings.Cut(name, ".")
	return short
}

func (c *command) main(ctx context.Context, args []string) error {
	in, err := c.parse(args)
	switch {
	case err != nil:
		return fmt.Errorf("%w\nusage: %s", err, c.usage())
	case in.has("-H"):
		_, err = fmt.Print(c.help())
		return err
	case in.has("-v"):
		_, err = fmt.Printf("%s %s Ballast\n", c.name, version.Version)
		return err
	}
	in.Client = client.Default()
	if err := in.checkClusters(ctx); err != nil {
		return err
	}
	return c.run(ctx, in)
}

func (in *invocation) checkClusters(ctx context.Context) error {
	for _, name := range in.list(onCluster.flag) {
		if name == "all" || name == "any" {
			continue
		}
		cluster, err := in.cluster(ctx)
		if err != nil {
			return err
		}
		if name != cluster.GetCluster() {
			return fmt.Errorf("-X %s: this is the cluster %s; set BALLAST_SOCKET to the socket of another", name, cluster.GetCluster())
		}
	}
	return nil
}

func (c *command) parse(args []string) (*invocation, error) {
	in := &invocation{name: c.name, flags: map[string][]string{}}
	for len(args) > 0 {
		word := args[0]
		args = args[1:]
		switch {
		case word == "--":
			in.operands, args = append(in.operands, args...), nil
		case word == "-?" || word == "-H" || word == "--help":
			in.flags["-H"] = nil
		case word == "-v" || word == "--version":
			in.flags["-v"] = nil
		case !isFlag(word) || c.signed && isNumber(word[1:]):
			in.operands = append(in.operands, word)
		default:
			o, rest, err := c.option(word)
			if err != nil {
				return nil, err
			}
			if rest != "" {
				args = slices.Insert(slices.Clip(args), 0, rest)
			}
			count := o.count(args)
			if count == 0 && o.takes != none || strings.Trim(strings.Join(args[:count], ""), ", ") == "" && count > 0 {
				return nil, fmt.Errorf("%s must be followed by %s", o.flag, o.value)
			}
			in.flags[o.flag], args = append(in.flags[o.flag], args[:count]...), args[count:]
		}
	}
	return in, nil
}

// option finds a word's option, and what else the word holds: a value, as in -uann, or more flags, as in -lx.
func (c *command) option(word string) (o option, rest string, err error) {
	var known []string
	for _, o := range c.options {
		known = append(known, o.flag)
		rest, found := strings.CutPrefix(word, o.flag)
		switch {
		case !found || rest != "" && len(o.flag) > 2:
		case rest != "" && o.takes == none:
			return o, "-" + rest, nil
		default:
			return o, rest, nil
		}
	}
	return o, "", fmt.Errorf("%s is not an option%s", jobfile.Quote(word), jobfile.DidYouMean(word, known))
}

// count says how many of the words are the option's.
func (o option) count(args []string) int {
	if o.takes == none || len(args) == 0 || isFlag(args[0]) {
		return 0
	}
	count := 1
	for count < len(args) && o.continuesWith(args[count]) {
		count++
	}
	return count
}

func (o option) continuesWith(word string) bool {
	switch o.takes {
	case names:
		_, err := cli.JobRef(word)
		// A class may be named by a number.
		return !isFlag(word) && (err != nil || o.flag == "-c" && isNumber(word))
	case words:
		return !isFlag(word)
	case fields:
		return strings.HasPrefix(word, "%")
	}
	return false
}

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' }

func isNumber(word string) bool { return word != "" && strings.Trim(word, "0123456789") == "" }

func (o option) synopsis() string { return strings.TrimSpace(o.flag + " " + o.value) }

func (c *command) usage() string {
	usage := c.name
	for _, o := range c.options {
		usage += " [" + o.synopsis() + "]"
	}
	return usage + " " + c.operands
}

func (c *command) description() string {
	text := c.about + "\n\nOptions:\n\n"
	for _, o := range append(slices.Clip(c.options), option{flag: "-?, -H", help: "print this help"}, option{flag: "-v", help: "print the version"}) {
		text += fmt.Sprintf("    %-18s %s\n", o.synopsis(), o.help)
	}
	return text
}

func (c *command) help() string {
	return fmt.Sprintf("Usage: %s\n\n%s\nExamples:\n\n%s\n", c.usage(), c.description(), c.examples)
}
