##@ Generate

.PHONY: generate manifests
generate: manifests ## Write every generated file from the Go source, and tidy go.mod
	go mod tidy

manifests: ## Write the deep copies, the CRDs, the operator's role and the reference page
	tools=$$(hack/tools/ensure controller-gen) && "$$tools/controller-gen" object crd rbac:roleName=matrix-operator \
		paths=./api/... paths=./controllers output:crd:dir=config/crd/bases output:rbac:dir=config/rbac
	go run ./hack/reference docs/reference.md config/crd/bases/*_matrixconnectors.yaml config/crd/bases/*_agents.yaml
