# Refused: supported values: "ReadWrite", "Read", "Write", "None"
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: unknown-access
spec:
  connectorRef: {name: main}
  rooms:
    - {room: "#ops:example.org", access: ReadOnly}
