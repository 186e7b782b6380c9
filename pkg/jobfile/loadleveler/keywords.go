package loadleveler

import (
	"slices"
	"strings"
)

// honoured are the keywords that decide how a step runs.
var honoured = []string{
	"account_no", "arguments", "as_limit", "bg_size", "blocking", "class", "comment", "core_limit", "cpu_limit",
	"data_limit", "dependency", "environment", "error", "executable", "file_limit", "first_node_tasks", "group", "hold",
	"initialdir", "input", "job_cpu_limit", "job_name", "job_type", "ll_res_id", "locks_limit", "max_processors",
	"memlock_limit", "min_processors", "node", "node_resources", "node_usage", "nofile_limit", "notification",
	"notify_user", "nproc_limit", "output", "parallel_threads", "preferences", "queue", "requirements", "resources",
	"restart", "rss_limit", "shell", "stack_limit", "startdate", "step_name", "step_resources", "task_affinity",
	"task_geometry", "tasks_per_node", "total_tasks", "user_priority", "wall_clock_limit",
}

// recorded are hardware hints and site words: kept with the step, without effect.
var recorded = []string{
	"adjust_wall_clock_limit", "bg_block", "bg_connection", "bg_connectivity", "bg_node_configuration", "bg_partition",
	"bg_requirements", "bg_rotate", "bg_shape", "bulkxfer", "ckpt_dir", "ckpt_execute_dir", "ckpt_file", "ckpt_subdir",
	"ckpt_time_limit", "collective_groups", "cpus", "cpus_per_core", "cpus_per_task", "ec_smt", "energy_policy_tag",
	"energy_saving_req", "env_copy", "image_size", "imm_send_buffers", "island_count", "large_page",
	"max_perf_decrease_allowed", "mcm_affinity_options", "minimize_time_to_solution", "network.lapi", "network.mpi",
	"network.mpi_lapi", "node_topology", "parallel_path", "rset", "smt", "trace",
}

// refused are features that Ballast lacks. Each is accepted only when switched off.
var refused = []struct{ keyword, remedy string }{
	{"checkpoint", "have the program save its own state, and give wall_clock_limit a soft limit to signal it in time"},
	{"restart_from_ckpt", "have the program read its own saved state"},
	{"restart_on_same_nodes", "name the nodes in requirements"},
	{"coschedule", "ask for all the tasks in one step"},
	{"recurring", "end the script with llsubmit to queue the next run"},
	{"host_file", `name the nodes with requirements = (Machine == {"a" "b"})`},
	{"cluster_list", "submit the job on the cluster that is to run it"},
	{"cluster_option", "submit the job on the cluster that is to run it"},
	{"cluster_input_file", "copy the file in the script"},
	{"cluster_output_file", "copy the file in the script"},
	{"dstg_in_script", "stage data in a step of its own, and depend on it"},
	{"dstg_out_script", "stage data in a step of its own, with a dependency"},
}

// notInherited are the keywords whose value ends with the step that gave it.
var notInherited = []string{
	"dependency", "step_name", "bg_connection", "node", "tasks_per_node", "total_tasks", "blocking", "task_geometry",
	"min_processors", "max_processors", "first_node_tasks", "bg_size",
}

// submitterMacros are the macros whose values Submitter.Macro gives.
var submitterMacros = []string{"user", "home", "host", "hostname", "domain", "schedd_host", "schedd_hostname"}

type keywordKind int

const (
	kindMacro keywordKind = iota // an unknown keyword, which only defines a macro
	kindHonoured
	kindRecorded
	kindRefused
)

func kindOf(keyword string) keywordKind {
	switch {
	case slices.Contains(honoured, keyword):
		return kindHonoured
	case slices.Contains(recorded, keyword), strings.HasPrefix(keyword, "network."), strings.HasPrefix(keyword, "cri_"):
		return kindRecorded
	case remedyFor(keyword) != "":
		return kindRefused
	}
	return kindMacro
}

func remedyFor(keyword string) string {
	for _, feature := range refused {
		if feature.keyword == keyword {
			return feature.remedy
		}
	}
	return ""
}

func knownKeywords() []string {
	known := slices.Concat(honoured, recorded)
	for _, feature := range refused {
		known = append(known, feature.keyword)
	}
	return known
}
