module github.com/ballast-sched/ballast/loadtest

go 1.26.0
