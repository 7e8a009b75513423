# Refused: must be a server name
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: server-name-is-url
spec:
  homeserver: {url: "http://synapse:8008", serverName: "https://example.org"}
