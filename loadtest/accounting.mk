.PHONY: bench-accounting outage-accounting

# Fair Tree, then job ends a second and queries on a history of HISTORY jobs, on SQLite and on PostgreSQL.
HISTORY ?= 5000000
bench-accounting:
	go test ./pkg/fairshare ./pkg/limits -run '^$$' -bench .
	go test ./services/accounting -run '^$$' -bench Ingest -benchtime 1x
	BALLAST_TEST_JOBS=$(HISTORY) go test ./services/accounting -run '^$$' -bench Query -benchtime 100x -timeout 60m

# The database is stopped for a minute under load, and the server is killed; the totals must be exact.
outage-accounting:
	BALLAST_TEST_OUTAGE=1m go test ./e2e -run TestTotalsAreExactAfterAnOutageAndKills -count 1 -v
