package native

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	llcommands "github.com/ballast-sched/ballast/cmd/ballast/internal/loadleveler"
	"github.com/ballast-sched/ballast/pkg/jobfile"
	"github.com/ballast-sched/ballast/pkg/jobfile/loadleveler"
	"github.com/ballast-sched/ballast/pkg/jobfile/moab"
	"github.com/ballast-sched/ballast/pkg/jobfile/slurm"
)

type dialect struct {
	name string
	// found says whether a file has directives of this dialect.
	found func(jobfile.File) bool
	read  func(ctx context.Context, file jobfile.File, offline bool) (*jobfile.Job, error)
}

// dialects are in order of preference, for a file that is written for several schedulers.
var dialects = []dialect{
	{"loadleveler", loadleveler.HasDirectives, readLoadLeveler},
	{"slurm", func(file jobfile.File) bool { return file.HasDirective(slurm.Prefix) }, readSlurm},
	{"moab", func(file jobfile.File) bool { return file.HasDirective(moab.Prefixes()...) }, readMoab},
}

func dialectNames() (names []string) {
	for _, d := range dialects {
		names = append(names, d.name)
	}
	return names
}

func (s *submission) readFile(ctx context.Context, file jobfile.File) (*jobfile.Job, error) {
	var found []dialect
	for _, d := range dialects {
		if strings.EqualFold(s.dialect, d.name) || s.dialect == "" && d.found(file) {
			found = append(found, d)
		}
	}
	switch {
	case len(found) == 0 && s.dialect != "":
		return nil, fmt.Errorf("%s is not one of the dialects %s", jobfile.Quote(s.dialect), strings.Join(dialectNames(), ", "))
	case len(found) == 0:
		job := plainJob(filepath.Base(file.Name))
		job.File, job.Spec.Script = file, file.Script()
		return job, nil
	}
	job, err := found[0].read(ctx, file, s.dryRun)
	if err == nil && len(found) > 1 {
		job.Warnf(0, "read as a %s file; for its %s directives, give --dialect %[2]s", found[0].name, found[1].name)
	}
	return job, err
}

func readLoadLeveler(ctx context.Context, file jobfile.File, offline bool) (*jobfile.Job, error) {
	return inheriting(llcommands.ReadJob(ctx, file, offline))
}

func readSlurm(_ context.Context, file jobfile.File, _ bool) (*jobfile.Job, error) {
	return slurm.Parse(file, slurm.Caller{Environment: os.Environ(), Now: time.Now(), ReadFile: os.ReadFile})
}

func readMoab(_ context.Context, file jobfile.File, _ bool) (*jobfile.Job, error) {
	isDir := func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir()
	}
	return inheriting(moab.Parse(file, moab.Caller{Environment: os.Environ(), Now: time.Now(), IsDir: isDir}))
}

// inheriting gives every step the caller's environment, which these dialects' own commands do only on request.
func inheriting(job *jobfile.Job, err error) (*jobfile.Job, error) {
	if err != nil {
		return nil, err
	}
	for _, step := range job.Spec.GetSteps() {
		step.Launch.InheritEnvironment = true
	}
	return job, nil
}
