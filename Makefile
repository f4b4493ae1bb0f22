.PHONY: test lint lint-initialisers mutants servers

# Every test of every module, on real servers, under the race detector.
test: servers
	CACHEDSQL_REQUIRE_SERVERS=1 scripts/each-module go test -race ./...

lint: lint-initialisers
	scripts/each-module go vet ./...
	scripts/lint

# Finds side effects in the initialisers of if and switch statements.
lint-initialisers:
	go run ./test/lint .

# Puts faults into a copy of the source and expects the tests to fail. MUTANTS may name some.
mutants: servers
	CACHEDSQL_REQUIRE_SERVERS=1 go run ./test/mutants $(MUTANTS)

servers:
	@scripts/install-servers

# Prints each figure beside its baselines. BENCH may name some benchmarks, such as Hits or Mixed.
.PHONY: bench
bench: servers
	cd test/bench && CACHEDSQL_REQUIRE_SERVERS=1 go test -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 1h

# Prints process and Redis memory over a million keys, and fails unless both level off. SOAK is the duration.
.PHONY: soak outage
soak: servers
	CACHEDSQL_REQUIRE_SERVERS=1 go test ./test/soak -v -count 1 -timeout 0 -run LevelsOff -soak $(or $(SOAK),10m)

# Prints how long calls take while Redis is killed, frozen or unreachable. OUTAGE is the length of each fault.
outage: servers
	CACHEDSQL_REQUIRE_SERVERS=1 go test ./test/soak -v -count 1 -timeout 0 -run Outage -outage $(or $(OUTAGE),6s)
