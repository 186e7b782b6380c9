package llhistory

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/ballast-sched/ballast/pkg/swf"
)

// The stanzas here are made up.
func job(id int, steps ...string) string {
	text := fmt.Sprintf("================== Job login.%d ==================\n              Owner: ann\n         Unix Group: ocean\n", id)
	for i, changes := range steps {
		text += fmt.Sprintf("------------------ Step login.%d.%d ------------------\n", id, i) + strings.ReplaceAll(changes, "; ", "\n") + `
         Queue Date: Sun Mar 28 01:50:00 CET 2010
             Status: Completed
    Ckpt Start Time: Sun Mar 28 04:00:00 CEST 2010
         Start Time: Sun Mar 28 03:10:00 CEST 2010
    Completion Date: Sun Mar 28 05:10:00 CEST 2010
    Completion Code: 0
          Step Type: General Parallel
     Min Processors: 16
              Class: short
                Cmd: /home/ann/model.sh
Wall Clk Hard Limit: 04:00:00 (14400 seconds)
   Step Real Memory: 32.000 gb
    Step Total Time: 1+07:20:00.25
--------------------------------------------------------------------------------
  + something not understood
`
	}
	return text
}

func convert(t *testing.T, c *Converter, files ...string) []swf.Record {
	t.Helper()
	c.MachineProcs = 64
	for _, text := range files {
		if err := c.Read("log", strings.NewReader(text)); err != nil {
			t.Fatal(err)
		}
	}
	var out bytes.Buffer
	if err := c.Write(&out); err != nil {
		t.Fatal(err)
	}
	log, err := swf.Read(&out)
	if err != nil || log.Number("MaxProcs") != 64 {
		t.Fatal(log, err)
	}
	return log.Records
}

var plain = swf.Record{
	Number: 1, Wait: 1200, Run: 7200, Procs: 16, CPUTime: 7051, MemoryKB: 2_097_152, RequestedProcs: 16, RequestedTime: 14400, RequestedMemoryKB: -1,
	Status: 1, User: 1, Group: 1, Executable: 1, Queue: 1, Partition: -1, Preceding: -1, ThinkTime: -1,
}

func TestRulesAndRepairs(t *testing.T) {
	for changes, want := range map[string]struct {
		record func(*swf.Record)
		counts []Count
	}{
		"":                               {func(*swf.Record) {}, nil},
		"Completion Code: 256":           {func(r *swf.Record) { r.Status = 0 }, nil},
		"Status: Removed":                {func(r *swf.Record) { r.Status = 5 }, nil},
		"Class:":                         {func(r *swf.Record) { r.Queue = -1 }, []Count{NoClass}},
		"Step Total Time: 00:00:00":      {func(r *swf.Record) { r.CPUTime = -1 }, []Count{ZeroCPU}},
		"Step Total Time: 32:08:00":      {func(r *swf.Record) { r.CPUTime = 7230 }, []Count{CPUOverRun}},
		"Wall Clk Hard Limit: undefined": {func(r *swf.Record) { r.RequestedTime = -1 }, nil},
		"Min Processors:":                {func(r *swf.Record) { r.Procs, r.RequestedProcs, r.CPUTime, r.MemoryKB = -1, -1, -1, -1 }, []Count{NoProcs}},
		"Min Processors: 128":            {func(r *swf.Record) { r.Procs, r.RequestedProcs, r.CPUTime, r.MemoryKB = 64, 64, 1763, 524288 }, []Count{TooManyProcs}},
		"Step Type: Serial":              {func(r *swf.Record) { r.Procs, r.RequestedProcs, r.CPUTime, r.MemoryKB = 1, 1, 112801, 1<<25 }, []Count{CPUOverRun, CPUOverRunByMinute}},
		"Start Time:":                    {func(r *swf.Record) { r.Wait, r.Run = 1349, 7051 }, []Count{NoStart, StartFromCPUTime}},
		"Start Time:; Step Total Time:":  {func(r *swf.Record) { r.Wait, r.Run, r.CPUTime = 0, 8400, -1 }, []Count{NoStart, StartFromSubmit}},
		"Start Time:; Step Total Time:; Status: Not Run":                                {func(r *swf.Record) { r.Wait, r.Run, r.CPUTime, r.Status = -1, -1, -1, 5 }, []Count{NoStart}},
		"Start Time: Sun Mar 28 01:49:30 CET 2010":                                      {func(r *swf.Record) { r.Wait, r.Run = 0, 8430 }, []Count{NegativeWait}},
		"Start Time: Sun Mar 28 00:50:00 CET 2010":                                      {func(r *swf.Record) { r.Wait, r.Run = 0, 12000 }, []Count{NegativeWait, NegativeWaitOverMinute}},
		"Start Time: Sun Mar 28 00:44:00 CET 2010":                                      {func(r *swf.Record) { r.Wait, r.Run = -1, 12360 }, []Count{NegativeWait, NegativeWaitUnknown}},
		"Completion Date: Sun Mar 28 03:08:00 CEST 2010; Step Total Time:":              {func(r *swf.Record) { r.Run, r.CPUTime = 0, -1 }, []Count{NegativeRun, NegativeRunOverMinute}},
		"Completion Date: Sat Mar 27 03:10:00 CET 2010":                                 {func(r *swf.Record) { r.Run = -1 }, []Count{NegativeRun, NegativeRunUnknown}},
		"Completion Date: Sun Mar 28 06:10:00 +03 2010; Step Real Memory: 32768.000 mb": {func(*swf.Record) {}, nil},
	} {
		c, record := &Converter{}, plain
		want.record(&record)
		wanted := [counts]int{Read: 1, Written: 1}
		for _, kind := range want.counts {
			wanted[kind]++
		}
		if got := convert(t, c, job(1, changes)); len(got) != 1 || got[0] != record || c.Counts != wanted {
			t.Errorf("%q:\n got %+v, counting %v\nwant %+v, counting %v", changes, got, c.Counts, record, wanted)
		}
	}
}

func TestMonthlyFilesMakeOneLog(t *testing.T) {
	const second = "Start Time: Sun Mar 28 05:15:00 CEST 2010; Completion Date: Sun Mar 28 08:15:00 CEST 2010"
	c := &Converter{}
	april := "\ufeff" + strings.ReplaceAll(job(2, "", second)+job(1, "Queue Date: Mon Mar  1 00:00:00 CET 2010; Owner: bob")+job(3, "Status: Running"), "\n", "\r\n")
	got := convert(t, c, job(2, "", "Status: Idle"), april)
	if len(got) != 3 || got[0].User != 2 || got[1].Submit != 27*86400+6600 || got[2].Preceding != 2 || got[2].ThinkTime != 300 {
		t.Errorf("got %+v", got)
	}
	if want := ([counts]int{Read: 6, Written: 3, Idle: 1, Unfinished: 1, Repeated: 1}); c.Counts != want {
		t.Errorf("counted %v, want %v", c.Counts, want)
	}
}

func TestZoneDecidesWhatAnAbbreviationMeans(t *testing.T) {
	zone, err := time.LoadLocation("Asia/Shanghai")
	if err != nil {
		t.Skip("this machine has no time zone data")
	}
	if got := convert(t, &Converter{Zone: zone}, job(1, "Start Time: Sun Mar 28 09:10:00 CST 2010; Completion Date: Sun Mar 28 11:10:00 2010")); got[0] != plain {
		t.Errorf("got %+v", got[0])
	}
}

func TestFaultsNameTheirLines(t *testing.T) {
	for text, want := range map[string]string{
		"": "no step was found", strings.Repeat("x", 2<<20): "log:1: the line is over",
		job(1, "Start Time: Sun Mar 28 03:10:00 XYZT 2010"): "log:5: start time: \"Sun Mar 28 03:10:00 XYZT 2010\" has no time zone that is known",
		job(1, "Queue Date: 28.03.2010"):                    "log:5: queue date", job(1, "Step Real Memory: lots"): "log:5: step real memory",
		job(1, "Step Total Time: 1:2"): "log:5: step total time",
	} {
		if err := (&Converter{}).Read("log", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzConvert(f *testing.F) {
	f.Add(job(1, "", "Start Time:"))
	f.Fuzz(func(t *testing.T, text string) {
		c := &Converter{MachineProcs: 64}
		if c.Read("log", strings.NewReader(text)) != nil || c.Write(io.Discard) != nil {
			return
		}
		for _, r := range convert(t, &Converter{}, text) {
			if r.Submit < 0 || r.Wait < -1 || r.Run < -1 || r.Procs > 64 || r.Preceding >= r.Number {
				t.Errorf("wrote %+v", r)
			}
		}
	})
}
