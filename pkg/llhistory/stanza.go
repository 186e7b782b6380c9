package llhistory

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/swf"
)

const (
	maxLine   = 1 << 20
	maxFields = 10_000
	// bannerRule is the fewest = or - that open a job or a step.
	bannerRule = 18
)

// stanza is one step's fields, with those of its job behind them. Names are in lower case.
type stanza struct {
	file      jobfile.File
	line      int
	jobID, id string
	job, step map[string]value
	zone      *time.Location
	// err is the first value that could not be read.
	err error
}

type value struct {
	text string
	line int
}

func eachStanza(name string, input io.Reader, zone *time.Location, handle func(*stanza) error) error {
	s := &stanza{file: jobfile.File{Name: name}, job: map[string]value{}, step: map[string]value{}, zone: zone}
	fields, number, found := s.job, 0, false
	finish := func() error {
		if s.id == "" {
			return nil
		}
		defer clear(s.step)
		found = true
		return handle(s)
	}
	lines := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		number++
		line := strings.TrimSpace(lines.Text())
		if id, isJob := banner(line); id != "" {
			if err := finish(); err != nil {
				return err
			}
			if s.id, s.line, fields = id, number, s.step; isJob {
				clear(s.job)
				s.jobID, s.id, fields = id, "", s.job
			}
		} else if name, text, isField := strings.Cut(line, ":"); isField && len(fields) < maxFields {
			// The sections on nodes and tasks, further down, use some names again.
			if name = strings.ToLower(strings.TrimSpace(name)); fields[name].line == 0 {
				fields[name] = value{strings.TrimSpace(text), number}
			}
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return s.file.Errorf(number+1, "the line is over %d MiB long, so this is not the output of `llsummary -l`", maxLine>>20)
	} else if err != nil {
		return s.file.Errorf(0, "%v", err)
	}
	if err := finish(); err != nil || found {
		return err
	}
	return s.file.Errorf(0, "no step was found: give the plain text that `llsummary -l` prints, in which a step starts with a line of dashes and its id")
}

// banner returns the id in a line that opens a job or a step. A bare rule has none.
func banner(line string) (id string, isJob bool) {
	isJob = strings.HasPrefix(line, "=")
	if isJob || strings.HasPrefix(line, "-") {
		if words := strings.Fields(line); len(words) >= 3 && strings.Contains(line, strings.Repeat(line[:1], bannerRule)) {
			return words[2], isJob
		}
	}
	return "", false
}

// get returns the first of the fields that has a value.
func (s *stanza) get(names ...string) value {
	for _, name := range names {
		for _, fields := range [...]map[string]value{s.step, s.job} {
			if found := fields[name]; found.text != "" && !strings.EqualFold(found.text, "undefined") {
				return found
			}
		}
	}
	return value{}
}

// read returns Unknown for a field with no value.
func (s *stanza) read(name string, parse func(string) (float64, error)) float64 {
	field := s.get(name)
	if field.text == "" {
		return swf.Unknown
	}
	number, err := parse(field.text)
	if err == nil && !(math.Abs(number) < 1e15) {
		err = errors.New("is out of range")
	}
	if err != nil && s.err == nil {
		s.err = s.file.Errorf(field.line, "%s: %s %v", name, jobfile.Quote(field.text), err)
	}
	return number
}

func parseNumber(text string) (float64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("is not a whole number")
	}
	return float64(n), nil
}

// parseSeconds reads 04:00:00, 2+03:04:05.25, and either with "(14400 seconds)" after it.
func parseSeconds(text string) (seconds float64, err error) {
	clock, _, _ := strings.Cut(text, " ")
	if strings.EqualFold(clock, "unlimited") || clock == "-1" {
		return swf.Unknown, nil
	}
	if !strings.Contains(clock, "+") {
		clock = "0+" + clock
	}
	parts := strings.Split(strings.Replace(clock, "+", ":", 1), ":")
	units := [...]float64{24 * 3600, 3600, 60, 1}
	for i, part := range parts {
		n, err := strconv.ParseFloat(part, 64)
		if err != nil || n < 0 || len(parts) != len(units) {
			return 0, errors.New("is not a length of time such as 04:00:00 or 2+03:04:05")
		}
		seconds += n * units[i]
	}
	return seconds, nil
}

// parseKB reads 32.000 gb.
func parseKB(text string) (float64, error) {
	size, _, _ := strings.Cut(text, "(")
	bytes, err := jobfile.Size(size, jobfile.KB)
	if err != nil {
		return 0, errors.New("is not an amount of memory such as 32.000 gb")
	}
	return float64(bytes / jobfile.KB), nil
}

// parseDate reads "Sun Mar 28 03:10:00 CEST 2010", and returns a Unix time.
func (s *stanza) parseDate(text string) (float64, error) {
	words, abbreviation := strings.Fields(text), ""
	if len(words) == 6 {
		abbreviation, words = strings.ToUpper(words[4]), append(words[:4], words[5])
	}
	const layout = "Mon Jan 2 15:04:05 2006"
	clock := strings.Join(words, " ")
	at, err := time.Parse(layout, clock)
	if err != nil {
		return 0, errors.New("is not a date such as Sun Mar 28 03:10:00 CEST 2010")
	}
	// A zero time_t is how a date that was never set comes to be printed.
	if at.Year() <= 1970 {
		return swf.Unknown, nil
	}
	if s.zone != nil {
		local, err := time.ParseInLocation(layout+" MST", clock+" "+abbreviation, s.zone)
		if abbreviation == "" {
			local, err = time.ParseInLocation(layout, clock, s.zone)
		}
		if err == nil && local.Location() == s.zone {
			return float64(local.Unix()), nil
		}
	}
	offset, known := zoneOffset(abbreviation)
	if !known {
		return 0, fmt.Errorf("has no time zone that is known: give the site's with --zone, as in --zone Europe/Berlin")
	}
	return float64(at.Add(-offset).Unix()), nil
}

// zoneOffset is explicit, since Go takes an abbreviation that it does not know for UTC.
func zoneOffset(abbreviation string) (time.Duration, bool) {
	for _, zone := range [...]struct {
		hours int
		names string
	}{
		{0, "UTC UT GMT WET CUT"}, {1, "CET MET MEZ BST WEST"}, {2, "CEST MEST MESZ EET"}, {3, "EEST"},
		{8, "HKT SGT AWST"}, {9, "JST KST"}, {10, "AEST"}, {11, "AEDT"}, {12, "NZST"}, {13, "NZDT"},
		{-4, "EDT"}, {-5, "EST CDT"}, {-6, "CST MDT"}, {-7, "MST PDT"}, {-8, "PST AKDT"}, {-9, "AKST"}, {-10, "HST"},
	} {
		for name := range strings.FieldsSeq(zone.names) {
			if name == abbreviation {
				return time.Duration(zone.hours) * time.Hour, true
			}
		}
	}
	for _, layout := range [...]string{"-07", "-0700"} {
		if at, err := time.Parse(layout, abbreviation); err == nil {
			_, seconds := at.Zone()
			return time.Duration(seconds) * time.Second, true
		}
	}
	return 0, false
}
