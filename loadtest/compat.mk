.PHONY: test-clients test-differential bench-queue

# Where the workflow tools that Debian does not install are kept between runs.
CLIENTS_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ballast-clients

# Unmodified workflow tools against a real cluster. Installs them if need be: as root, on Debian, with micromamba.
test-clients:
	scripts/install-clients $(CLIENTS_DIR)
	PATH=$(CLIENTS_DIR)/bin:$$PATH go test -count=1 -timeout 30m -tags clients ./e2e/clients $(TESTFLAGS)

# The same command lines against Debian's Slurm, which it installs if need be, and Ballast.
test-differential: build
	go test -count=1 -v -tags differential ./loadtest/differential

# Arrays, listings and look-ups with a long queue, beside Slurm.
bench-queue: build
	go run ./loadtest/bench -systems ballast,slurm -measures array,queue -timeout 30m $(BENCH)
