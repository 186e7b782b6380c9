package llimport

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
)

// config reads the site's LoadL_config or, with a host, that machine's own.
func (im *importer) config(file jobfile.File, host string) {
	im.file = file
	pairs, err := loadleveler.ParseConfig(file)
	im.err = cmp.Or(im.err, err)
	m := im.machine(host)
	for _, pair := range overlay(nil, pairs) {
		switch {
		case strings.Contains(pair.Value, "$(") && !slices.Contains([]string{"submit_filter", "sysprio"}, pair.Keyword):
			im.omit(pair, "a setting made of macros is not read")
		case im.machineSetting(m, pair):
		case host != "":
			im.omit(pair, noCounterpart)
		default:
			im.siteSetting(pair)
		}
	}
}

func (im *importer) siteSetting(pair loadleveler.Pair) {
	switch keyword, _, _ := strings.Cut(pair.Keyword, "["); keyword {
	case "loadl_admin":
		im.policy["admins"] = list(pair.Value)
	case "floating_resources":
		im.counters(pair, func() table { return im.policy.at("licences") })
	case "max_job_reject":
		if most := im.count(pair); most >= 0 {
			im.policy["max_requeues"] = most
		} else {
			im.omit(pair, "max_requeues is always bounded")
		}
	case "scheduler_type":
		if !strings.EqualFold(pair.Value, "backfill") {
			im.omit(pair, "Ballast backfills unless [scheduler] says otherwise")
		}
	case "preempt_class":
		im.preemption = append(im.preemption, pair)
	case "default_preempt_method":
		im.preemptMethod = pair.Value
	case "acct":
		if slices.Contains(list(strings.ToUpper(pair.Value)), "A_VALIDATE") {
			im.omit(pair, "to check accounts, create them with `ballast account` and set admission.require_account")
		}
	case "submit_filter":
		im.omit(pair, "admission.filter is given the job as JSON, not as a job file: adapt the program, then name it there")
	case "sysprio":
		im.omit(pair, "the queue is ordered by the weights of [priority]")
	default:
		im.omit(pair, noCounterpart)
	}
}

// writePreemption reads values such as `ALL { low } ENOUGH:vc { spare idle }`.
func (im *importer) writePreemption() {
	var rules []table
	modes := map[string]string{"su": "suspend", "vc": "requeue", "rm": "cancel"}
	for _, pair := range im.preemption {
		class := strings.Trim(strings.TrimPrefix(pair.Keyword, "preempt_class"), "[] ")
		im.needClass(class)
		for group := range strings.SplitSeq(strings.TrimSuffix(pair.Value, "}"), "}") {
			head, names, found := strings.Cut(group, "{")
			victims := list(names)
			if !found || len(victims) == 0 {
				im.check(pair, errors.New("write ALL or ENOUGH, then the classes in braces"))
				return
			}
			extent, method, _ := strings.Cut(strings.ToLower(strings.ReplaceAll(head, " ", "")), ":")
			mode := modes[cmp.Or(method, strings.ToLower(im.preemptMethod), "su")]
			if mode == "" {
				im.omit(pair, "a victim is suspended, requeued or cancelled, and never put on hold")
				continue
			}
			if extent == "all" {
				im.omit(pair, "carried over as ENOUGH: only as many steps are preempted as it takes")
			}
			if slices.Contains(victims, "allclasses") {
				victims = slices.DeleteFunc(slices.Sorted(maps.Keys(im.policy.at("classes"))), func(name string) bool { return name == class })
			}
			for _, victim := range victims {
				im.needClass(victim)
			}
			rules = append(rules, table{"class": class, "victim_classes": victims, "mode": mode})
		}
	}
	if len(rules) > 0 {
		im.policy.at("preemption")["rules"] = rules
	}
}
