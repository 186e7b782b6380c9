.PHONY: bench-web

# How long each view of the web page takes to appear in chromium, with 100,000 jobs on 10,000 simulated nodes.
bench-web:
	go test ./loadtest/web -bench . -benchtime 5x -timeout 20m
