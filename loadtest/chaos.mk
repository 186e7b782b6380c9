.PHONY: chaos upgrade

# Jobs through seeded faults, as root: see docs/chaos.md. All flags: ARGS=-help.
chaos: build
	go run ./loadtest/chaos $(ARGS)

# A rolling upgrade with jobs running, from the git revision FROM to this checkout.
FROM ?= HEAD
upgrade:
	old=$$(mktemp -d) && trap 'rm -rf "$$old"' EXIT && git archive $(FROM) | tar -x -C "$$old" && \
	BALLAST_TEST_UPGRADE_FROM=$$old go test -count=1 -v -run RollingUpgrade ./e2e
