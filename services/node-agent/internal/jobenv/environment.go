package jobenv

import (
	"slices"
	"strconv"
	"strings"
)

// maxValueBytes is under the kernel's limit on one variable.
const maxValueBytes = 120 << 10

// environment is a list of NAME=value in which each name appears once.
type environment struct {
	list  []string
	index map[string]int
}

func newEnvironment() *environment {
	const usual = 96
	return &environment{list: make([]string, 0, usual), index: make(map[string]int, usual)}
}

func (e *environment) set(name, value string) {
	if i, found := e.index[name]; found {
		e.list[i] = name + "=" + value
		return
	}
	e.index[name] = len(e.list)
	e.list = append(e.list, name+"="+value)
}

// setIfAny leaves out a value that is empty, or so long that no program could start with it.
func (e *environment) setIfAny(name, value string) {
	if value != "" && len(value) <= maxValueBytes {
		e.set(name, value)
	}
}

func (e *environment) number(name string, value uint64) { e.set(name, strconv.FormatUint(value, 10)) }

func (e *environment) numberIfAny(name string, value uint64) {
	if value != 0 {
		e.number(name, value)
	}
}

func (e *environment) get(name string) string {
	if i, found := e.index[name]; found {
		return e.list[i][len(name)+1:]
	}
	return ""
}

func (e *environment) unset(name string) {
	i, found := e.index[name]
	if !found {
		return
	}
	last := len(e.list) - 1
	moved, _, _ := strings.Cut(e.list[last], "=")
	e.list[i], e.index[moved] = e.list[last], i
	e.list = e.list[:last]
	delete(e.index, name)
}

// inherit copies variables, but for those that describe another job or task.
func (e *environment) inherit(variables []string) {
	for _, variable := range variables {
		if name, value, valid := strings.Cut(variable, "="); valid && !ofAnotherJob(name) && value != openMPIRefusal {
			e.set(name, value)
		}
	}
}

func ofAnotherJob(name string) bool {
	switch name {
	case "LOADLBATCH", "SLURMD_NODENAME", "MP_CHILD", "MP_PROCS", "BALLAST_RANK", "BALLAST_TASKS", "BALLAST_ARRAY_INDEX", "TRACEPARENT":
		return true
	case "SLURM_EXPORT_ENV", "SLURM_TIME_FORMAT": // the user's settings
		return false
	}
	prefix, _, found := strings.Cut(name, "_")
	return found && slices.Contains([]string{"LOADL", "SLURM", "PBS", "MOAB", "PMI", "PMIX"}, prefix)
}

// entries splits a blob.
func entries(blob []byte) []string {
	return strings.FieldsFunc(string(blob), func(r rune) bool { return r == 0 })
}
