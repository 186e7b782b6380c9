package llimport

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/ballast-sched/ballast/pkg/jobfile"
)

func sample(t testing.TB, name string) jobfile.File {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return jobfile.File{Name: name, Text: string(data)}
}

const wantedPolicy = `
admins = ["loadl", "carol"]
default_class = "short"
licences = {abaqus = 10}
nodes = [{pool = 1}, {names = "n02", features = ["fat"], resources = {scratch = 4}}]
preemption.rules = [{class = "short", victim_classes = ["long"], mode = "requeue"}]

[classes.short]
comment = "Tests, size = small"
priority = 90
nodes = "n01"
default_wall_limit = "0:30:00"
max_wall_limit = "0:30:00"
default_memory_per_task = "1536MB"

[classes.long]
nodes = "n01, n02"
default_wall_limit = "12:00:00"
max_wall_limit = "48:00:00"
max_nodes = 32
max_tasks = 512
exclude_users = ["guest", "visitor"]
admins = ["bob"]

[limits]
over_queue_limit = "park"
each_user = {running_jobs = 8, waiting_jobs = 4}
user.ann = {each_user.running_jobs = -1, job.nodes = 16}
group."*".total.running_jobs = 40
group.ocean.total = {running_jobs = 40, queued_jobs = 100}
class.long = {total.running_jobs = 20, each_user.running_jobs = 2}
`

func TestImport(t *testing.T) {
	result, err := Import(Files{
		Admin: sample(t, "LoadL_admin"), Config: sample(t, "LoadL_config"),
		Local: map[string]jobfile.File{"n02": {Name: "n02.local", Text: `Class = { "long" "long" }` + "\nFeature = fat"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	var got, want map[string]any
	if err := toml.Unmarshal([]byte(wantedPolicy), &want); err != nil {
		t.Fatal(err)
	}
	if err := toml.Unmarshal([]byte(result.Policy), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v; got\n%s", err, result.Policy)
	}
	var omitted []string
	for _, o := range result.Omissions {
		omitted = append(omitted, fmt.Sprintf("%s:%d*%d", o.Keyword, o.Line, o.Count))
	}
	const wantOmitted = "default_class:2*1 priority:10*1 include_users:11*1 wall_clock_limit:18*1 data_limit:21*1 central_manager:28*2 " +
		"type = adapter:30*1 class:4*2 submit_filter:6*1 log:7*1 start:8*1"
	if got := strings.Join(omitted, " "); got != wantOmitted {
		t.Errorf("omitted %s", got)
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"maxjobs = 1":    "f:1: \"maxjobs = 1\" is neither the start of a stanza",
		"a: maxjobs = 1": "f:1: the stanza a has no type",
		"a: type = class\nwall_clock_limit = soon":     "f:2: wall_clock_limit: \"soon\" is not a time",
		"a: type = user\n\nmaxjobs = many":             "f:3: maxjobs:",
		"a: { type = class":                            "never closed",
		strings.Repeat("a: { type = class\n", 100_000): "f:3: stanzas may nest at most two deep",
	} {
		if _, err := Import(Files{Admin: jobfile.File{Name: "f", Text: text}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add(sample(f, "LoadL_admin").Text, sample(f, "LoadL_config").Text)
	f.Fuzz(func(t *testing.T, admin, config string) {
		files := Files{Admin: jobfile.File{Name: "admin", Text: admin}, Config: jobfile.File{Name: "config", Text: config}}
		first, _ := Import(files)
		if second, _ := Import(files); !reflect.DeepEqual(first, second) {
			t.Errorf("two imports differ: %v and %v", first, second)
		}
	})
}
