.PHONY: bench

# Ballast beside tuned Slurm and HTCondor, which it installs if need be (as root, on Debian).
# Ballast alone, in seconds: make bench BENCH='-systems ballast -measures burst'. All flags: BENCH=-help.
bench: build
	go run ./loadtest/bench $(BENCH)
