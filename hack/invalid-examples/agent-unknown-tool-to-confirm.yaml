# Refused: Unsupported value: "matrix_kick"
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: unknown-tool-to-confirm
spec:
  connectorRef: {name: main}
  confirm: [matrix_kick]
