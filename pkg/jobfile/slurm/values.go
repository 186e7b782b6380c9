package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pattern"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// maxNesting bounds the brackets and the changes between & and | in a constraint.
const maxNesting = 20

// NodeCount reads N or MIN-MAX.
func NodeCount(text string) (least, most uint32, err error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	least, err1 := jobfile.Count(from, 1)
	most, err2 := jobfile.Count(to, least)
	if cmp.Or(err1, err2) != nil {
		return 0, 0, fmt.Errorf("%s is not a count of nodes: write a number from 1, or a rising range such as 2-4", jobfile.Quote(text))
	}
	return least, most, nil
}

// niceStep is how much niceness makes one point of user priority, so that Slurm's usual 10000 spans them all.
const niceStep = 200

// Nice reads a niceness, and returns it as a user priority.
func Nice(text string) (*uint32, error) {
	nice, err := strconv.ParseInt(cmp.Or(text, "100"), 10, 32)
	if err != nil {
		return nil, fmt.Errorf("%s is not a whole number", jobfile.Quote(text))
	}
	points := (nice + int64(cmp.Compare(nice, 0))*(niceStep-1)) / niceStep
	return new(uint32(min(max(50-points, 0), 100))), nil
}

// Niceness is the inverse of Nice.
func Niceness(userPriority uint32) int64 { return (50 - int64(userPriority)) * niceStep }

// Dependency reads a list such as afterok:41:42,singleton, in which ? in place of the commas means any of them.
// It returns nil for an empty one.
func Dependency(text string) (*pb.Condition, error) {
	anyOf := strings.Contains(text, "?")
	if anyOf && strings.Contains(text, ",") {
		return nil, fmt.Errorf("%s mixes , (all of) with ? (any of): use one of them", jobfile.Quote(text))
	}
	var conditions []*pb.Condition
	after := pb.After_AFTER_END
	for _, item := range getopt.Split(strings.ReplaceAll(text, "?", ",")) {
		ids := strings.Split(strings.TrimSuffix(item, ":"), ":")
		var err error
		switch {
		case item == "0":
			continue
		case strings.EqualFold(item, "singleton"):
			conditions = append(conditions, &pb.Condition{Test: &pb.Condition_Singleton{Singleton: true}})
			continue
		case strings.Contains(item, "+"):
			return nil, fmt.Errorf("the delay in %s is not supported: sleep at the start of the script, or use --begin", jobfile.Quote(item))
		case item[0] < '0' || item[0] > '9':
			// A bare number goes on with the kind before it, as in afterok:41,42.
			if after, err = dependencyKind(ids[0]); err != nil {
				return nil, err
			}
			if ids = ids[1:]; len(ids) == 0 {
				return nil, fmt.Errorf("%s names no job: write it like afterok:41", jobfile.Quote(item))
			}
		}
		more, err := jobfile.AfterJobs(after, ids)
		if err != nil {
			return nil, err
		}
		conditions = append(conditions, more...)
	}
	switch {
	case len(conditions) == 0:
		return nil, nil
	case anyOf:
		return &pb.Condition{Test: &pb.Condition_Any{Any: &pb.Conditions{Of: conditions}}}, nil
	}
	return jobfile.All(conditions), nil
}

func dependencyKind(word string) (pb.After, error) {
	switch strings.ToLower(word) {
	case "after":
		return pb.After_AFTER_START, nil
	case "afterany", "afterburstbuffer":
		return pb.After_AFTER_END, nil
	case "afterok":
		return pb.After_AFTER_SUCCESS, nil
	case "afternotok":
		return pb.After_AFTER_FAILURE, nil
	case "aftercorr":
		return pb.After_AFTER_CORRESPONDING, nil
	}
	known := []string{"after", "afterany", "afterok", "afternotok", "aftercorr", "singleton"}
	return 0, fmt.Errorf("%s is none of %s%s", jobfile.Quote(word), strings.Join(known, ", "), jobfile.DidYouMean(word, known))
}

// Constraint turns features joined by & and | into a requirement. As in Slurm, the two bind equally, from the left.
func Constraint(text string) (string, error) {
	if strings.ContainsAny(text, "[*") {
		return "", fmt.Errorf("the square brackets or counts in %s are not supported: name features that every node must have, with &, | and ( )", jobfile.Quote(text))
	}
	if text = strings.Join(strings.Fields(text), ""); text == "" {
		return "", nil
	}
	requirement, rest, err := features(text, 0)
	if err == nil && rest != "" {
		err = errors.New("a bracket is out of place")
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w; write it like fast&(big|gpu)", jobfile.Quote(text), err)
	}
	return requirement, nil
}

func features(text string, depth int) (requirement, rest string, err error) {
	var terms []string
	operator := ""
	for {
		var term string
		if depth > maxNesting {
			return "", "", fmt.Errorf("it nests more than %d deep", maxNesting)
		}
		if term, text, err = feature(text, depth); err != nil {
			return "", "", err
		}
		terms = append(terms, term)
		if strings.IndexAny(text, "&,|") != 0 {
			return strings.Join(terms, operator), text, nil
		}
		next := " && "
		if text[0] == '|' {
			next = " || "
		}
		if operator != "" && operator != next {
			terms, depth = []string{"(" + strings.Join(terms, operator) + ")"}, depth+1
		}
		operator, text = next, strings.TrimLeft(text, text[:1])
	}
}

func feature(text string, depth int) (requirement, rest string, err error) {
	if inner, opened := strings.CutPrefix(text, "("); opened {
		requirement, rest, err = features(inner, depth+1)
		rest, closed := strings.CutPrefix(rest, ")")
		if err == nil && !closed {
			err = errors.New("a bracket is not closed")
		}
		return "(" + requirement + ")", rest, err
	}
	comparison := "=="
	if name, negated := strings.CutPrefix(text, "!"); negated {
		text, comparison = name, "!="
	}
	end := strings.IndexAny(text, "&,|()")
	if end < 0 {
		end = len(text)
	}
	requirement, err = jobfile.Among("Feature", comparison, text[:end])
	return requirement, text[end:], err
}

// notAnArray is what Slurm puts for %a in a job that is no array.
const notAnArray = "4294967294"

// FileName turns a batch script's file name in Slurm's notation into a pattern.
// A task of an array has no number of its own, so there %j stands for N_I, which keeps the tasks' files apart.
func FileName(name string, array bool) string {
	switch {
	case strings.EqualFold(name, "none"):
		return "/dev/null"
	case strings.Contains(name, `\`):
		return pattern.Quote(strings.ReplaceAll(name, `\`, ""))
	}
	var out strings.Builder
	for {
		before, after, _ := strings.Cut(name, "%")
		code := strings.TrimLeft(after, "0123456789")
		if code == "" {
			return out.String() + pattern.Quote(name)
		}
		out.WriteString(before)
		out.WriteString(fileCode(after[:len(after)-len(code)], code[:1], array))
		name = code[1:]
	}
}

func fileCode(width, code string, array bool) string {
	switch code {
	case "j", "J":
		if array {
			return "%" + width + "j_%a"
		}
		return "%" + width + "j"
	case "A":
		return "%" + width + "j"
	case "a":
		if !array {
			return notAnArray
		}
		return "%" + width + "a"
	case "n", "t":
		const widest = 10
		digits, _ := strconv.Atoi(width) // no digits, no padding
		return strings.Repeat("0", min(max(digits, 1), widest))
	case "s":
		return "batch"
	case "N", "u", "x", "%":
		return "%" + code
	}
	return "%%" + width + code
}

func literal(text string) (string, error) { return pattern.Quote(text), nil }

func appends(mode string) (bool, error) {
	if strings.IndexAny(mode, "aAtT") != 0 {
		return false, fmt.Errorf("%s is neither append nor truncate", jobfile.Quote(mode))
	}
	return strings.EqualFold(mode[:1], "a"), nil
}

func sharing(scope string) (pb.Sharing, error) {
	switch strings.ToLower(scope) {
	case "", "exclusive":
		return pb.Sharing_SHARING_EXCLUSIVE, nil
	case "user":
		return pb.Sharing_SHARING_SINGLE_USER, nil
	case "oversubscribe":
		return pb.Sharing_SHARING_UNSPECIFIED, nil
	}
	return 0, fmt.Errorf("%s is not supported: write --exclusive or --exclusive=user", jobfile.Quote(scope))
}

func warning(text string) (*pb.Warning, error) {
	flags, rest, flagged := strings.Cut(text, ":")
	if !flagged {
		flags, rest = "", text
	}
	if flags = strings.ToUpper(flags); strings.Trim(flags, "BR") != "" {
		return nil, fmt.Errorf("%s may have only B or R before its colon", jobfile.Quote(text))
	}
	name, lead, timed := strings.Cut(rest, "@")
	if !timed {
		lead = "60"
	}
	signal, err1 := jobfile.Signal(name)
	seconds, err2 := jobfile.Count(lead, 0)
	return &pb.Warning{Signal: signal, BeforeS: int64(seconds), ScriptOnly: strings.Contains(flags, "B")}, cmp.Or(err1, err2)
}

func diskRequirement(text string) (string, error) {
	bytes, err := jobfile.Size(text, jobfile.MB)
	if bytes == 0 {
		return "", err
	}
	return "Disk >= " + strconv.FormatInt(bytes/jobfile.KB, 10), nil
}

func licences(list string) (amounts []*pb.Amount, err error) {
	for _, item := range getopt.Split(list) {
		name, number, counted := strings.Cut(strings.Replace(item, "*", ":", 1), ":")
		n := uint32(1)
		if counted {
			if n, err = jobfile.Count(number, 1); err != nil {
				return nil, err
			}
		}
		amounts = append(amounts, &pb.Amount{Name: name, Count: uint64(n)})
	}
	return amounts, nil
}
