# Refused: selector must be set if from is Selector
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: selector-missing
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  allowedAgents:
    - namespaces: {from: Selector}
