# Refused: must be one or more lower-case letters
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: prefix-empty
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  appservice: {userPrefix: ""}
