.PHONY: bench-nodes

# The launch path by itself, then srun beside Slurm's, and an idle agent.
bench-nodes: build
	go test ./services/node-agent -run '^$$' -bench . -benchtime 2000x
	go run ./loadtest/bench -measures srun,shell,stream,agent -idle 30s $(BENCH)
