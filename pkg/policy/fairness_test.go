package policy

import (
	"strings"
	"testing"
)

func TestFairnessFaultsNameTheirLines(t *testing.T) {
	for text, want := range map[string]string{
		"[fairshare.billing]\ngpu = -1":                                           "line 2: fairshare.billing.gpu: -1 is out of range",
		"[fairshare.billing]\ncpu = nan":                                          "line 2: fairshare.billing.cpu",
		"[fairshare]\nrefresh = 0":                                                "line 2: fairshare.refresh",
		"[limits.job]\nrunning_jobs = 1":                                          "line 2: limits.job.running_jobs: this limit is on many jobs",
		"[limits.each_user]\nwall = '1h'":                                         "line 2: limits.each_user.wall: this limit is on one job",
		"[limits.total]\ncpus = -2":                                               "line 2: limits.total.cpus",
		"[limits.total]\ncores = 2":                                               "line 2: limits.total.cores: no such setting",
		"[limits.user.ann.total]\ncpus = 2":                                       "line 1: limits.user.ann.total",
		"[limits.qos.high.total]\ncpus = 2":                                       "there is no qos \"high\"",
		"[classes.a]\n[limits.class.b.total]\ncpus = 2":                           "line 2: limits.class.b: there is no class",
		"[limits]\nover_queue_limit = 'drop'":                                     "not one of refuse, park",
		"[admission]\nfilter = ['check']":                                         "absolute path",
		"[admission]\nwall_limits = [{nodes=8, wall='1h'}, {nodes=4, wall='2h'}]": "list the smallest first",
		"[admission]\nwall_limits = [{nodes=8}]":                                  "needs a wall",
		"[allocations]\nperiod_months = 5":                                        "line 2: allocations.period_months",
		"[allocations]\nperiod_months = 0":                                        "line 2: allocations.period_months",
		"[allocations]\ncommittee = ['ann']\nstaff = ['bob']":                     "staff_grant_under_hours",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
