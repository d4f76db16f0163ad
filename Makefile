GOLANGCI_LINT ?= golangci-lint

MODULES := $(sort $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path '*/.*' -not -path '*/testdata/*')))

# bench is left out so that testing does not download the rival libraries.
TESTED := $(filter-out ./bench,$(MODULES))

# The race detector needs cgo, which Go turns off when it finds no C compiler.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

# $(call each,MODULES,COMMAND) runs COMMAND in each module, up to the first failure.
each = @for module in $(1); do echo "$$module: $(strip $(2))"; (cd "$$module" && $(2)) || exit 1; done

.PHONY: test lint bench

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

# For example: make bench ARGS="-v -run producers=8 add"
bench:
	@cd bench && go run . $(ARGS)
