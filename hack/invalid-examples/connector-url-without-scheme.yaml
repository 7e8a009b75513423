# Refused: must be an http:// or https:// URL
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: url-without-scheme
spec:
  homeserver: {url: "synapse:8008", serverName: example.org}
