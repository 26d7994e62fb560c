# Every target needs only Go and make, unless its comment says more.
export CGO_ENABLED ?= 0

.PHONY: build test lint demo bench bench-short generate clean

build: ## both programs, in bin/
	go build -o bin/ ./cmd/...

test: build ## TESTFLAGS=-race needs CGO_ENABLED=1
	go test -count=1 -timeout 30m $(TESTFLAGS) ./...

lint: ## needs golangci-lint
	go vet ./...
	golangci-lint run

demo: build ## the four flows, in four processes; needs bash and curl
	PATH="$(CURDIR)/bin:$$PATH" examples/demo/demo.sh

bench: build ## beside upstream; see docs/performance.md for what it needs
	go run ./test/bench $(BENCHFLAGS)

bench-short: ## a tenth of the size, once
	$(MAKE) bench BENCHFLAGS="-short $(BENCHFLAGS)"

generate:
	go generate ./...

clean:
	rm -rf bin dist
