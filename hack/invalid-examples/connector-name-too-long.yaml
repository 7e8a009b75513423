# Refused: at most 63 characters
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
