# Refused: a pattern that starts with # or !
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: room-pattern-without-sigil
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  allowedAgents:
    - namespaces: {from: All}
      rooms: ["team-a-*"]
