# Refused: must be one room's alias
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: room-without-server
spec:
  connectorRef: {name: main}
  rooms:
    - room: "#ops"
