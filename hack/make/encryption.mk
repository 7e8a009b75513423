.PHONY: test-encryption
test-encryption: world-tools test/encryption/person/node_modules/.package-lock.json ## Chat with matrix-js-sdk in encrypted rooms (needs Node.js 22 and synapse_homeserver)
	$(GO_TEST) -tags "" -run WithoutGoolm ./connector/matrix
	MATRIX_TEST_HOMESERVER=dendrite $(GO_TEST) -tags $(TAGS),encryption ./test/encryption/...
	MATRIX_TEST_HOMESERVER=synapse $(GO_TEST) -tags $(TAGS),encryption ./test/encryption/...

test/encryption/person/node_modules/.package-lock.json: test/encryption/person/package-lock.json
	cd test/encryption/person && npm ci --no-audit --no-fund
