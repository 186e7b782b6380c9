export CGO_ENABLED := 0

.PHONY: build run test lint generate clean

build:
	go build -o bin/ ./cmd/ballastd ./cmd/ballast
	@for name in $$(bin/ballast programs); do ln -sf ballast bin/$$name; done

run: build
	@scripts/run-example

test:
	go test -count=1 ./... ./loadtest/...

lint:
	golangci-lint run ./... ./loadtest/...
	go vet ./... ./loadtest/...

# Needs buf and protoc-gen-go: see docs/contributing.md.
generate:
	cd schemas && buf lint && buf generate && go run ./generate

clean:
	rm -rf bin dist

# Benchmarks and other long runs, beside the code they belong to.
include $(wildcard loadtest/*.mk)
