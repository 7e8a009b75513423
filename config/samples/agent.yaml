apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: helper
  namespace: matrix
spec:
  connectorRef:
    name: main
  displayName: Helper
  rooms:
    - room: "#ops:example.org"
  # Anyone on this server may invite it to a room, or open a direct chat with it.
  invitesFrom:
    - "@*:example.org"
