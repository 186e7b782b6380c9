package getopt_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ballast-sched/ballast/pkg/getopt"
)

// read returns what a command line comes to, as text.
func read(line string, leading bool) string {
	var seen []string
	var options getopt.Options
	for _, usage := range []string{
		"-h, --noheader", "-j, --jobs=LIST", "--json", "-n, --name=NAME", "--nodes=N", "--nodes-all",
		"--exclusive[=user]", "-l LIST", "-D, --chdir, --change=DIR", "--name=SHADOWED", "-V",
	} {
		options = append(options, getopt.Func(usage, "", func(value string) error {
			seen = append(seen, getopt.Option{Usage: usage}.Names()[0]+"="+value)
			return nil
		}))
	}
	parse := options.Parse
	if leading {
		parse = options.ParseLeading
	}
	rest, err := parse(strings.Fields(line))
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(seen, rest)
}

func TestParse(t *testing.T) {
	for line, want := range map[string]string{
		"-hj1 a --name=x b":     "[-h= -j=1 -n=x] [a b]",
		"-j -h":                 "[-j=-h] []",
		"--job 4 --na= --ch d":  "[-j=4 -n= -D=d] []",
		"--nodes 2":             "[--nodes=2] []",
		"--exclusive user":      "[--exclusive=] [user]",
		"--excl=user -V -l a=1": "[--exclusive=user -V= -l=a=1] []",
		"- -- -h":               "[] [- -h]",
		"--j":                   "option '--j' is ambiguous; possibilities: '--jobs' '--json'",
		"--json=1":              "option '--json' takes no value",
		"-hj":                   "option '-j' needs a value: -j, --jobs=LIST",
		"--exlcusive":           `unrecognized option "--exlcusive"; did you mean --exclusive?`,
		"-z":                    `unrecognized option "-z"; --help lists the options`,
		"-h-":                   `unrecognized option "--"; --help lists the options`,
	} {
		if got := read(line, false); got != want {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
	if got, want := read("-h script -j 1", true), "[-h=] [script -j 1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
