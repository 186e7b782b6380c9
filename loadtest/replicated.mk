.PHONY: cluster failover replicated-burst submits

# The many-process form on this machine, until interrupted. All flags of these four: ARGS=-help.
cluster: build
	@go run ./loadtest/replicated $(ARGS) serve

# How long work stops when each part of that form is killed or paused.
failover: build
	go run ./loadtest/replicated $(ARGS) failover

# Empty jobs a second through that form.
replicated-burst: build
	go run ./loadtest/replicated $(ARGS) burst

# Durable submits a second from one NATS client, on `ballastd up` and then on that form.
submits: build
	go run ./loadtest/replicated $(ARGS) submits-up submits
