VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
COMPOSE ?= $(shell docker compose version >/dev/null 2>&1 && echo docker compose || echo docker-compose)
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0
GOVULNCHECK ?= go run golang.org/x/vuln/cmd/govulncheck@v1.11.0
LOCAL_IMAGE ?= quorumlock-redis:local
# Debian gives redis-py to its own Python, which may not be the first on PATH.
PYTHON ?= $(shell python3 -c 'import redis' 2>/dev/null && echo python3 || echo /usr/bin/python3)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

# The race detector needs cgo, which a machine without a C compiler lacks.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
# The simulation's Lua interpreter is not ours to check, and is many times slower under the detector.
CHECKED = $(if $(RACE),$(RACE) '-gcflags=github.com/yuin/gopher-lua/...=-race=false') -count=1
# Unchecked code must not use the allocators for fixed sizes, which hide from the detector that memory is reused.
ALLOCATOR = $(if $(RACE),GOEXPERIMENT=nosizespecializedmalloc)
BUILD := go build -ldflags "-X main.version=$(VERSION)" -o bin/
WITH_REDIS := scripts/with-redis.sh
# Under the race detector each process would sleep for a second as it exits, and the tests start hundreds.
TEST = $(ALLOCATOR) GORACE="atexit_sleep_ms=0 $$GORACE" QUORUMLOCK_REQUIRE="redis,$$QUORUMLOCK_REQUIRE" $(WITH_REDIS) go test

# Each server is FLAVOUR-SUITE, where Debian's bullseye has Redis 6.0, bookworm has
# Redis 7.0, and trixie has Redis 8.0 and Valkey 8.1.
SERVERS ?= redis-bullseye redis-bookworm redis-trixie valkey-trixie
SERVER_CACHE ?= .cache/servers
SERVER_TESTS ?= ./internal/redis ./integration_test ./cmd/redlock ./chaos/topology

.PHONY: help build demo live test servers test-servers chaos audit bench profile lint vuln up down image dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

build: ## Build both commands into bin/
	$(BUILD) ./cmd/...

demo: ## Sell stock while nodes die, then watch a failover and a GC pause
	@$(BUILD) ./examples/stock ./cmd/redlock-chaos
	@$(WITH_REDIS) bin/stock
	@$(WITH_REDIS) bin/redlock-chaos run failover gc-pause

live: ## Serve a page on which to break real nodes; Ctrl-C writes bin/live.html
	@$(BUILD) ./cmd/redlock-chaos
	@$(WITH_REDIS) bin/redlock-chaos live --report bin/live.html

# The longest packages start first, so that none runs alone at the end. In lab it mostly waits, so a third fits.
test: ## Run every test, on real Redis
	$(TEST) $(CHECKED) ./integration_test ./redlock ./...
	$(TEST) -C lab $(CHECKED) -p 3 ./kubernetes ./...

servers: $(SERVERS:%=$(SERVER_CACHE)/%/redis-server) ## Fetch Redis 6.0, 7.0 and 8.0 and Valkey from Debian

$(SERVER_CACHE)/%/redis-server:
	scripts/fetch-server.sh $(@D) $(subst -, ,$*)

test-servers: servers ## Run the tests that talk to servers on each of those
	@for server in $(SERVERS); do \
		export REDIS_SERVER="$(abspath $(SERVER_CACHE))/$$server/redis-server"; \
		"$$REDIS_SERVER" --version && $(TEST) $(CHECKED) $(SERVER_TESTS) || failed="$$failed $$server"; \
	done; [ -z "$$failed" ] || { echo "Failed on:$$failed" >&2; exit 1; }

chaos: ## Run every chaos scenario, and write bin/chaos.html
	@$(BUILD) ./cmd/redlock-chaos
	@$(WITH_REDIS) bin/redlock-chaos run all --report bin/chaos.html

audit: build ## Audit Quorumlock beside its peers, and write bin/audit.html
	@go build -C lab -o ../bin/peer ./audit
	@$(WITH_REDIS) bin/redlock-chaos audit --report bin/audit.html --save bin/audit.json --seed 1 --driver quorumlock \
		--exec 'bin/peer redsync' --exec 'bin/peer redislock' --exec 'bin/peer rueidislock' \
		--exec '$(PYTHON) examples/drivers/redis_py.py' | tee bin/audit.txt
	@# An unsafe peer is a finding. An unsafe Quorumlock, or a cell in doubt, is a failure.
	@grep -q '^VERDICT  *SAFE ' bin/audit.txt && ! grep -qE ': (BROKEN|INCONCLUSIVE)\.' bin/audit.txt

bench: ## Measure Quorumlock against its peers; ROWS=core/ runs only the bar for a release
	@cd lab && ../$(WITH_REDIS) go run ./bench -rows '$(value ROWS)'

profile: ## Run Quorumlock alone on ROWS, such as core/16, and show where its CPU goes
	$(if $(ROWS),,$(error Name a row, as in: make profile ROWS=core/16))
	@mkdir -p bin
	@cd lab && ../$(WITH_REDIS) go run ./bench -rows '$(value ROWS)' -contenders '^quorumlock' -rounds 1 -duration 4s -cpuprofile ../bin/cpu.prof
	go tool pprof -top -nodecount 30 bin/cpu.prof

lint: ## Run go vet and golangci-lint, and compile for macOS and Windows
	for module in . lab; do (cd $$module && go vet ./... && $(GOLANGCI_LINT) run ./...) || exit; done
	for os in darwin windows; do GOOS=$$os go build ./redlock/... ./cmd/redlock || exit; done

vuln: ## Look for known vulnerabilities
	$(GOVULNCHECK) ./...

up: ## Start and initialise five nodes in Docker; PROFILE=sentinel or cluster adds that set-up
	@$(BUILD) ./cmd/redlock
	@scripts/compose-up.sh $(COMPOSE) $(if $(PROFILE),--profile $(PROFILE))

down: ## Remove what `make up` started
	$(COMPOSE) --profile sentinel --profile cluster down --volumes

image: ## Build a node image from the local Redis, for machines that cannot pull
	@scripts/build-image.sh $(LOCAL_IMAGE)

dist: ## Build archives of the commands and of the source into dist/
	rm -rf dist
	scripts/dist.sh $(VERSION) dist $(PLATFORMS)
