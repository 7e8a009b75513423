# No pod runs as this Agent: the suite makes its calls.
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: reader
spec:
  connectorRef: {name: main, namespace: matrix}
  rooms:
    - room: "#ops:example.org"
