# Refused: must be an origin such as
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: origin-is-star
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  mcp: {allowedOrigins: ["*"]}
