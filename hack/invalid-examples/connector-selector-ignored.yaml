# Refused: selector must be set if from is Selector, and only then
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: selector-ignored
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  allowedAgents:
    - namespaces: {from: All, selector: {matchLabels: {team: a}}}
