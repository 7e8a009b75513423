# Refused: must be a lower-case host name
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: route-host-is-url
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  expose:
    mcp: {hostname: "https://mcp.example.org", ingress: {}}
