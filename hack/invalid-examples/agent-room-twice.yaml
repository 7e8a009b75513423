# Refused: duplicate
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: room-twice
spec:
  connectorRef: {name: main}
  rooms:
    - {room: "#ops:example.org", access: Read}
    - {room: "#ops:example.org", access: Write}
