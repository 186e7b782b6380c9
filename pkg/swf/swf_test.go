package swf

import (
	"bytes"
	"compress/gzip"
	"reflect"
	"strings"
	"testing"
)

const sample = `; Computer: a test
; MaxProcs: 64 (of which 60 run jobs)
1 0 5 100 4 12.50 -1 4 3600 -1 1 7 1 -1 2 -1 -1 -1
  2	30 -1 9 1 -1 -1 -1 -1 -1 0 8 1 -1 2 -1 -1 -1
; a remark: not a header
 
`

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestReadTakesALogHoweverItWasSaved(t *testing.T) {
	want := &Log{
		Header:  []Field{{"Computer", "a test"}, {"MaxProcs", "64 (of which 60 run jobs)"}},
		Records: []Record{{1, 0, 5, 100, 4, 13, -1, 4, 3600, -1, 1, 7, 1, -1, 2, -1, -1, -1}, {2, 30, -1, 9, 1, -1, -1, -1, -1, -1, 0, 8, 1, -1, 2, -1, -1, -1}},
	}
	for _, text := range []string{sample, zipped(sample), "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"), strings.TrimSpace(sample)} {
		log, err := Read(strings.NewReader(text))
		if err != nil || !reflect.DeepEqual(log, want) || log.Number("maxprocs") != 64 || log.Number("Computer") != 0 {
			t.Errorf("%q gives %v, %v", text, log, err)
		}
	}
}

func TestReadNamesTheLineOfAFault(t *testing.T) {
	long := zipped(strings.Repeat(sample, 5000))
	for text, want := range map[string]string{
		sample + "3 40 1":                  "line 7: it has 3 fields",
		"\njob,submit,wait":                `line 2: field 1 is "job,submit,wait"`,
		"1 NaN":                            "field 2",
		"1 1e300":                          "field 2",
		strings.Repeat("1", maxLine+1):     "line 1 is longer",
		long[:len(long)/2]:                 "cut short",
		"\x1f\x8bnot really gzip, at all.": "gzip data is damaged",
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q gives %v, want %q", text, err, want)
		}
	}
}

func TestAHeaderValueCannotAddLines(t *testing.T) {
	var out strings.Builder
	if err := NewWriter(&out, Field{"Note", "two\nlines"}).Flush(); err != nil || out.String() != "; Note: two lines\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func FuzzWhatIsReadIsWrittenBack(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		log, err := Read(strings.NewReader(text))
		if err != nil {
			return
		}
		var out bytes.Buffer
		w := NewWriter(&out, log.Header...)
		for _, record := range log.Records {
			w.Write(record)
		}
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
		if again, err := Read(&out); err != nil || !reflect.DeepEqual(again.Records, log.Records) {
			t.Errorf("%q was written as %q: %v", text, out.String(), err)
		}
	})
}
