# Refused: exactly one of httpRoute and ingress
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: route-of-both-kinds
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  expose:
    mcp: {hostname: mcp.example.org, ingress: {}, httpRoute: {parentRefs: [{name: edge}]}}
