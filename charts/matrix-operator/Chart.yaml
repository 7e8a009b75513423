apiVersion: v2
name: matrix-operator
description: Gives AI agents a seat in Matrix rooms. Installs the MatrixConnector and Agent resources and their operator.
type: application
version: 0.1.0
appVersion: v0.1.0
kubeVersion: ">= 1.30.0-0"
home: https://github.com/matrix-connector/operator
sources: [https://github.com/matrix-connector/operator]
keywords: [matrix, mcp, agents, operator]
