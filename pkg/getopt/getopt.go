// Package getopt reads options as getopt_long does: -abc, -n4, --name=value, --name value,
// and a long name cut to any prefix that only it has. Slurm's users and their tools rely on all of these.
package getopt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
)

// Option is one option of a command.
type Option struct {
	// Usage both defines the option and shows it in help: "-J, --job-name=NAME", "--exclusive[=user]",
	// "-H, --hold", "-l LIST". Further long names may follow a comma.
	Usage string
	// Help is empty for an option that is left out of the help.
	Help string
	// Set is called for each use, with "" if there is no value.
	Set func(value string) error
}

// Func returns an option that calls set.
func Func(usage, help string, set func(value string) error) Option { return Option{usage, help, set} }

// Flag returns an option that sets a Boolean.
func Flag(usage, help string, target *bool) Option {
	return Option{usage, help, func(string) error { *target = true; return nil }}
}

// String returns an option that keeps its last value.
func String(usage, help string, target *string) Option {
	return Option{usage, help, func(value string) error { *target = value; return nil }}
}

// List returns an option whose values are split at commas and gathered.
func List(usage, help string, target *[]string) Option {
	return Option{usage, help, func(value string) error { *target = append(*target, Split(value)...); return nil }}
}

// Ignored returns an option that is accepted and has nothing to change.
func Ignored(usage string) Option { return Option{usage, "", func(string) error { return nil }} }

// Refused returns an option that is known, and answered with what to do in its place.
func Refused(usage, remedy string) Option {
	return Option{usage, "", func(string) error { return fmt.Errorf("not supported: %s", remedy) }}
}

// Split returns the items of a list with commas, without blank ones.
func Split(list string) (items []string) {
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Names returns the option's names with their dashes.
func (o Option) Names() []string {
	names := strings.Split(o.Usage, ", ")
	last := &names[len(names)-1]
	if end := strings.IndexAny(*last, "=[ "); end >= 0 {
		*last = (*last)[:end]
	}
	return names
}

// MayTakeValue says whether the option has a value, required or not.
func (o Option) MayTakeValue() bool {
	return strings.ContainsAny(o.Usage[strings.LastIndex(o.Usage, ", ")+2:], "= ")
}

func (o Option) needsValue() bool { return o.MayTakeValue() && !strings.Contains(o.Usage, "[=") }

// Options are those of a command. Of two with the same name, the first counts.
type Options []Option

// Parse applies the options among args and returns the other arguments.
func (o Options) Parse(args []string) (operands []string, err error) { return o.parse(args, true) }

// ParseLeading applies the options that come before the first other argument, and returns the rest.
func (o Options) ParseLeading(args []string) (rest []string, err error) { return o.parse(args, false) }

func (o Options) parse(args []string, permute bool) (operands []string, err error) {
	for len(args) > 0 && err == nil {
		switch arg := args[0]; {
		case arg == "--":
			return append(operands, args[1:]...), nil
		case strings.HasPrefix(arg, "--"):
			args, err = o.long(args)
		case len(arg) > 1 && arg[0] == '-':
			args, err = o.short(args)
		case !permute:
			return args, nil
		default:
			operands, args = append(operands, arg), args[1:]
		}
	}
	return operands, err
}

func (o Options) long(args []string) (rest []string, err error) {
	typed, value, hasValue := strings.Cut(args[0], "=")
	option, name, err := o.Find(typed)
	switch {
	case err != nil:
		return nil, err
	case hasValue && !option.MayTakeValue():
		return nil, fmt.Errorf("option '%s' takes no value", name)
	case !hasValue && option.needsValue():
		return option.takeNext(name, args[1:])
	}
	return args[1:], option.apply(name, value)
}

func (o Options) short(args []string) (rest []string, err error) {
	for letters := args[0][1:]; letters != ""; letters = strings.TrimPrefix(letters[1:], " -") { // AbiPy passes "-s -u" as one argument
		option, name, err := o.Find("-" + letters[:1])
		switch {
		case err != nil:
			return nil, err
		case option.needsValue() && len(letters) == 1:
			return option.takeNext(name, args[1:])
		case option.MayTakeValue():
			return args[1:], option.apply(name, letters[1:])
		}
		if err := option.apply(name, ""); err != nil {
			return nil, err
		}
	}
	return args[1:], nil
}

func (o Option) takeNext(name string, args []string) (rest []string, err error) {
	if len(args) == 0 {
		return nil, fmt.Errorf("option '%s' needs a value: %s", name, o.Usage)
	}
	return args[1:], o.apply(name, args[0])
}

func (o Option) apply(name, value string) error {
	if err := o.Set(value); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// Find returns the option that a name, with its dashes, stands for, and its name in full.
func (o Options) Find(typed string) (found Option, name string, err error) {
	var candidates []string
	for _, option := range o {
		if !strings.Contains(option.Usage, typed) {
			continue
		}
		names := option.Names()
		if slices.Contains(names, typed) {
			return option, typed, nil
		}
		i := slices.IndexFunc(names, func(name string) bool { return len(typed) > 2 && strings.HasPrefix(name, typed) })
		if i >= 0 && !slices.Contains(candidates, names[i]) {
			found, candidates = option, append(candidates, names[i])
		}
	}
	switch len(candidates) {
	case 0:
		return found, "", o.unknown(typed)
	case 1:
		return found, candidates[0], nil
	}
	slices.Sort(candidates)
	return found, "", fmt.Errorf("option '%s' is ambiguous; possibilities: '%s'", typed, strings.Join(candidates, "' '"))
}

func (o Options) unknown(typed string) error {
	var known []string
	for _, option := range o {
		known = append(known, option.Names()...)
	}
	hint := jobfile.DidYouMean(typed, known)
	if hint == "" || len(typed) == 2 {
		hint = "; --help lists the options"
	}
	return fmt.Errorf("unrecognized option %s%s", jobfile.Quote(typed), hint)
}

// Help lists the options that have help, one a line.
func (o Options) Help() string {
	var text strings.Builder
	seen := map[string]bool{}
	for _, option := range o {
		names := option.Names()
		if name := names[len(names)-1]; !seen[name] {
			seen[name] = true
			usage := option.Usage
			if strings.HasPrefix(usage, "--") {
				usage = "    " + usage
			}
			if option.Help != "" {
				fmt.Fprintf(&text, "  %-32s %s\n", usage, option.Help)
			}
		}
	}
	return text.String()
}
