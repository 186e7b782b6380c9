package loadleveler

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// Unlimited is the value of a limit that is switched off.
const Unlimited = -1

// maxSeconds is about 68 years, which is also how files of the 32-bit age spell "unlimited".
const maxSeconds = math.MaxInt32

var processLimits = []struct {
	keyword string
	kind    pb.LimitKind
	read    func(string) (int64, error)
}{
	{"cpu_limit", pb.LimitKind_LIMIT_KIND_CPU, Seconds},
	{"job_cpu_limit", pb.LimitKind_LIMIT_KIND_JOB_CPU, Seconds},
	{"data_limit", pb.LimitKind_LIMIT_KIND_DATA, readBytes},
	{"stack_limit", pb.LimitKind_LIMIT_KIND_STACK, readBytes},
	{"core_limit", pb.LimitKind_LIMIT_KIND_CORE, readBytes},
	{"file_limit", pb.LimitKind_LIMIT_KIND_FILE, readBytes},
	{"rss_limit", pb.LimitKind_LIMIT_KIND_RSS, readBytes},
	{"as_limit", pb.LimitKind_LIMIT_KIND_AS, readBytes},
	{"memlock_limit", pb.LimitKind_LIMIT_KIND_MEMLOCK, readBytes},
	{"nofile_limit", pb.LimitKind_LIMIT_KIND_NOFILE, readNumber},
	{"nproc_limit", pb.LimitKind_LIMIT_KIND_NPROC, readNumber},
	{"locks_limit", pb.LimitKind_LIMIT_KIND_LOCKS, readNumber},
}

func readBytes(text string) (int64, error) { return jobfile.Size(text, jobfile.Byte) }

func readNumber(text string) (int64, error) {
	n, err := jobfile.Count(text, 0)
	return int64(n), err
}

// Seconds reads [[hours:]minutes:]seconds[.fraction], or days+hours:minutes:seconds as listings print it.
func Seconds(text string) (int64, error) {
	malformed := func() (int64, error) {
		return 0, fmt.Errorf("%s is not a time: write hours:minutes:seconds, such as 1:30:00, or a number of seconds", jobfile.Quote(text))
	}
	days, clock, hasDays := strings.Cut(text, "+")
	if !hasDays {
		days, clock = "0", text
	}
	fields := strings.Split(clock, ":")
	if len(fields) > 3 || hasDays && len(fields) < 3 {
		return malformed()
	}
	total := 0.0
	for i, field := range append(fields, days) {
		digits := "0123456789"
		if i == len(fields)-1 {
			digits += "."
		}
		n, err := strconv.ParseFloat(trim(field), 64)
		if err != nil || strings.Trim(field, digits+blanks) != "" {
			return malformed()
		}
		if i < len(fields) {
			total = total*60 + n
		} else {
			total += n * 24 * 60 * 60
		}
	}
	if total >= maxSeconds {
		return Unlimited, nil
	}
	return int64(math.Round(total)), nil
}

// ParseLimit reads `hard`, `hard,soft` or `,soft`. A side that is left out is nil. own gives the values of `copy`.
func ParseLimit(text string, read func(string) (int64, error), own func() (hard, soft int64)) (hard, soft *int64, err error) {
	var sides [2]*int64
	for i, side := range strings.SplitN(text, ",", 2) {
		value := int64(Unlimited)
		switch side = trim(side); strings.ToLower(side) {
		case "":
			continue
		case "unlimited", "rlim_infinity", "-1":
		case "copy":
			ownHard, ownSoft := own()
			value = [2]int64{ownHard, ownSoft}[i]
		default:
			if value, err = read(side); err != nil {
				return nil, nil, err
			}
		}
		sides[i] = &value
	}
	return sides[0], sides[1], nil
}

// NoLimit is what `copy` means where the submitter has no limit to copy.
func NoLimit() (hard, soft int64) { return Unlimited, Unlimited }

func (p *parser) limit(keyword string, read func(string) (int64, error), own func() (hard, soft int64)) (hard, soft *int64) {
	if !p.has(keyword) {
		return nil, nil
	}
	hard, soft, err := ParseLimit(p.text(keyword), read, own)
	p.check(keyword, err)
	if hard != nil && soft != nil && uint64(*soft) > uint64(*hard) { // unsigned, so that Unlimited is the greatest
		p.warnf(p.lineOf(keyword), "the soft %s is above the hard one, which comes first, and is lowered to it", keyword)
		*soft = *hard
	}
	return hard, soft
}

func (p *parser) limits(step *pb.StepSpec) {
	hard, soft := p.limit("wall_clock_limit", Seconds, NoLimit)
	if hard != nil {
		if step.Request.WallLimitS = *hard; *hard == 0 {
			p.refusef("wall_clock_limit", "must be at least a second: give a time, or unlimited")
		}
	}
	if soft != nil && *soft > 0 && *soft != step.Request.WallLimitS {
		step.Launch.SoftWallLimitS = *soft
	}
	for _, limit := range processLimits {
		hard, soft := p.limit(limit.keyword, limit.read, func() (int64, int64) { return p.submitter.Limit(limit.kind) })
		if hard == nil && soft == nil {
			continue
		}
		if soft == nil {
			soft = hard // else `stack_limit = 1gb` would leave the job with the node's usual soft limit
		}
		step.Launch.Limits = append(step.Launch.Limits, &pb.ProcessLimit{Kind: limit.kind, Hard: hard, Soft: soft})
	}
}
