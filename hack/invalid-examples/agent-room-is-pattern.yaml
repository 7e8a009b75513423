# Refused: must be one room's alias
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: room-is-pattern
spec:
  connectorRef: {name: main}
  rooms:
    - room: "#team-*:example.org"
