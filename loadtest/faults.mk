.PHONY: faultsim

# The deterministic simulation of faults, over many more seeds than `make test` runs.
SEEDS ?= 100000
faultsim:
	go test -count=1 -timeout 2h -v -run Promises ./pkg/faultsim -seeds $(SEEDS)
