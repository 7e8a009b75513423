# Refused: at most 63 characters
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn
spec:
  connectorRef: {name: main}
