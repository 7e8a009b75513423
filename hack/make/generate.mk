##@ Generate

CONTROLLER_GEN = tools=$$(hack/tools/ensure controller-gen) && "$$tools/controller-gen"

.PHONY: generate
generate: ## Write the deep copies, CRDs, RBAC role and reference page from the Go source
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:dir=config/crd/bases
