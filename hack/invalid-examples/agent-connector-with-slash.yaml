# Refused: its namespace goes in connectorRef.namespace
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: connector-with-slash
spec:
  connectorRef: {name: matrix/main}
