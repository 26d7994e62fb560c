# Every target needs only Go and make, unless its comment says more.
export CGO_ENABLED = 0

VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: build test differential suites robustness lint tidy demo image demo-compose demo-compose-ha bench bench-short dist generate clean

build: ## both programs, in bin/
	go build -o bin/ ./cmd/...

# What only the whole-cluster tests and the example import is kept out of the module that users import.
MODULES = test . examples/operator

# Many tests wait for other processes, so the modules run side by side, and more packages at once than
# there are cores. Linking and the tests' small heaps spend much of their time collecting garbage, hence
# GOGC. Under the race detector cores and memory are taken as it is.
AT_ONCE = $$(($$(getconf _NPROCESSORS_ONLN) + 2))

test: build ## RACE=1 adds the race detector, which needs a C compiler
	$(MAKE) -k $(if $(RACE),-j1,-j2) $(MODULES:%=test-module/%)

.PHONY: $(MODULES:%=test-module/%)
$(MODULES:%=test-module/%): test-module/%:
	$(if $(RACE),CGO_ENABLED=1,GOGC=400) go -C $* test -count=1 -timeout 30m -vet=off $(if $(RACE),-race,-p $(AT_ONCE)) ./...

differential: ## every mechanical case beside upstream; CONTRIBUTING.md says what it needs
	MINIPLANE_NO_SKIPS=1 go -C test test -count=1 -timeout 1h -v ./differential -run TestChangingOneFieldAtATime -cases 0 $(DIFFERENTIALFLAGS)

# Add cache or manager for the slow ones. Some of the manager's specs listen on every interface.
SUITES ?= client client/apiutil envtest builder controller/controllerutil

# The cases without aggregated discovery download Kubernetes 1.28, and would not run on the folder.
suites: build ## controller-runtime's own suites, on the folder of `miniplane envtest`
	set -e; folder=$$(bin/miniplane envtest --dir bin/envtest); \
	env -u USE_EXISTING_CLUSTER KUBEBUILDER_ASSETS="$$folder" go -C examples/operator test -count=1 -vet=off \
		-skip '/aggregatedDiscovery=false' $(SUITES:%=sigs.k8s.io/controller-runtime/pkg/%)

robustness: ## 200 faults under traffic; needs Linux
	go -C test test -count=1 -timeout 2h -v ./robustness -faults 200 $(ROBUSTNESSFLAGS)

lint: ## needs golangci-lint and tsc
	tsc --allowJs --checkJs --noEmit --strict --target es2024 --module preserve --lib es2024,dom,dom.iterable $$(git ls-files '*.js')
	set -e; for module in $(MODULES); do (cd $$module; go mod tidy -diff; go vet ./...; golangci-lint run); done

tidy: ## after a change to go.mod, which the other modules must follow
	set -e; for module in . $(filter-out .,$(MODULES)); do go -C $$module mod tidy; done

demo: build ## the four flows, in four processes; needs bash and curl
	PATH="$(CURDIR)/bin:$$PATH" examples/demo/demo.sh

image: ## miniplane:local; needs Docker
	mkdir -p dist/image/data
	CGO_ENABLED=0 GOOS=linux go build -o dist/image/ ./cmd/...
	docker build --quiet --tag miniplane:local --file Dockerfile dist/image

demo-compose: build image ## the four flows, in containers; needs Docker Compose, bash and curl
	PATH="$(CURDIR)/bin:$$PATH" examples/compose/demo.sh

demo-compose-ha: build image ## the same on three control nodes
	PATH="$(CURDIR)/bin:$$PATH" examples/compose/demo.sh ha

# The release that the benchmark compares with.
BEFORE ?= 61a5876

bin/$(BEFORE)/miniplane:
	rm -rf bin/$(BEFORE) && mkdir -p bin/$(BEFORE)/.source
	git archive $(BEFORE) | tar -x -C bin/$(BEFORE)/.source
	go -C bin/$(BEFORE)/.source build -buildvcs=false -o ../ ./cmd/miniplane

bench: build bin/$(BEFORE)/miniplane ## beside upstream and the last release; see docs/performance.md for what it needs
	go -C test build -o ../bin/ ./bench
	bin/bench -before bin/$(BEFORE) $(BENCHFLAGS)

bench-short: ## a tenth of the size, once
	$(MAKE) bench BENCHFLAGS="-short $(BENCHFLAGS)"

dist: ## an archive for each of PLATFORMS, with checksums, in dist/
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=miniplane-$(VERSION)-$${platform%/*}-$${platform#*/}; \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -o dist/$$name/ \
			-ldflags '-s -X github.com/miniplane/miniplane/internal/protocol/version.release=$(VERSION)' ./cmd/...; \
		cp -R README.md CHANGELOG.md docs examples dist/$$name/; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz >SHA256SUMS

generate: ## deep copies, descriptions in OpenAPI, and the command reference
	go generate ./...
	go -C test test ./flows -run TestTheCommandReferenceIsCurrent -update

clean:
	rm -rf bin dist
