# Refused: spec.connectorRef: Required value
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: no-connector
spec:
  displayName: Helper
