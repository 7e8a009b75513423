# Refused: spec.rooms[0].room: Required value
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: room-unquoted
spec:
  connectorRef: {name: main}
  rooms:
    - room: #ops:example.org
