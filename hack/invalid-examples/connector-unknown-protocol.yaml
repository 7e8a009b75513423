# Refused: supported values: "Both", "Legacy"
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: unknown-protocol
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  mcp: {protocol: Modern}
