# Refused: is immutable
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: connector-changed
spec:
  connectorRef: {name: main}
---
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: connector-changed
spec:
  connectorRef: {name: other}
