##@ Measure it

# Through the environment, so that the shell leaves a regular expression alone.
.PHONY: bench
bench: export BENCH_ONLY = $(value ONLY)
bench: world-tools test/clients/node_modules/.package-lock.json ## Print the table of docs/performance.md; ONLY=regexp picks rows, SOAK=20m adds the soak
	@go build -tags $(TAGS) -o bin/bench ./hack/bench
	@exec bin/bench -only "$$BENCH_ONLY" $(if $(SOAK),-soak $(SOAK))
