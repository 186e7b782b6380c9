.PHONY: bench-matcher

# The matcher by itself. With BALLAST_TEST_TRACES naming a folder of real workload logs, also their replay.
bench-matcher:
	go test ./pkg/matcher -run '^$$' -bench 'ColdPass|ConservativePlan|Reasons' -benchtime 3x
	go test ./pkg/matcher -run '^$$' -bench 'OneEvent|Domains|Burst|Admit' -benchtime 10000x
	go test ./pkg/simulator -run 'RealLogs' -v -bench Replay -benchtime 1x
