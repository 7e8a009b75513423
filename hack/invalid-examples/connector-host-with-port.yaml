# Refused: with no scheme, port or path
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: host-with-port
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  mcp: {allowedHosts: ["mcp.example.org:443"]}
