.PHONY: chaos

# Jobs through seeded faults, as root: see docs/chaos.md. All flags: ARGS=-help.
chaos: build
	go run ./loadtest/chaos $(ARGS)
