GOLANGCI_LINT ?= golangci-lint

MODULES := $(sort $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path '*/.*' -not -path '*/testdata/*')))

# bench is left out so that testing does not download the rival libraries.
TESTED := $(filter-out ./bench,$(MODULES))

# The race detector needs cgo, which Go turns off when it finds no C compiler.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

# $(call each,MODULES,COMMAND) runs COMMAND in each module, up to the first failure.
each = @for module in $(1); do echo "$$module: $(strip $(2))"; (cd "$$module" && $(2)) || exit 1; done

BENCH ?= .
FUZZ ?= .
FUZZTIME ?= 30s
SOAKTIME ?= 10m
FAILOVERS ?= 50
CLIENTS ?= required newest

.PHONY: test lint bench gobench fuzz soak failovers clients

test:
	$(if $(RACE),,@echo "Testing without the race detector, which needs cgo and a C compiler.")
	$(call each,$(TESTED),go test $(RACE) ./...)
	@command -v redis-server >/dev/null || echo "Skipped the Redis tests, which need redis-server 7.0 or later:" \
		"install it with 'apt-get install redis-server' or 'brew install redis'."
	@command -v postgres >/dev/null || ls /usr/lib/postgresql/*/bin/postgres >/dev/null 2>&1 || \
		echo "Skipped the Postgres tests: install it with 'apt-get install postgresql' or 'brew install postgresql'."

lint:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "gofmt rejects: $$unformatted"; exit 1; }
	$(call each,$(MODULES),go mod tidy -diff)
	$(call each,$(MODULES),go vet ./...)
	$(call each,$(MODULES),$(GOLANGCI_LINT) run --allow-parallel-runners ./...)

# Times Sheaf beside its rivals. For example: make bench ARGS="-run producers=8 add"
bench:
	@cd bench && go run . $(ARGS)

# Runs the testing.B benchmarks that match BENCH, and prints what benchstat reads.
# For example: make gobench BENCH='^BenchmarkAdd$$' ARGS="-count 10" >new.txt
gobench:
	$(call each,$(TESTED),go test -run NONE -bench '$(BENCH)' -benchmem -timeout 0 $(ARGS) ./...)

# Runs the fuzz targets that match FUZZ, one by one since go test takes no more.
# Left alone, it would spend up to a minute on shrinking each new input.
# For example: make fuzz FUZZ=Payload FUZZTIME=5m
fuzz:
	@targets=$$(grep -roE --include='*_test.go' '^func Fuzz[[:alnum:]_]*' . | sed 's/:func /:/' | grep -E '$(FUZZ)' | sort); \
	test -n "$$targets" || { echo "No fuzz target matches $(FUZZ)."; exit 1; }; \
	for target in $$targets; do \
		echo "$$target"; \
		go test -C "$${target%/*}" -run '^$$' -fuzz "^$${target#*:}$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x || exit 1; \
	done

# Runs the whole chain under faults for SOAKTIME. Needs redis-server.
soak:
	@cd integration && CI=true go test -run '^TestSoak$$' -count 1 -timeout 0 -v -soak $(SOAKTIME)

# Fails Redis and NATS over, FAILOVERS times in each way, under live streams. Needs redis-server.
failovers:
	@cd integration && CI=true go test -run 'Failover|OutlastMigrations' -count 1 -timeout 0 -v -failovers $(FAILOVERS)

# For example: make clients CLIENTS=newest ARGS="-run Conformance"
clients:
	@for versions in $(CLIENTS); do .ci/clients $$versions $(ARGS) || exit 1; done
