apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: caller
spec:
  connectorRef: {name: main}
  rooms:
    - room: "#ops:example.org"
