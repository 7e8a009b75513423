# Refused: metadata.name also names a Service
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: chat.example.org
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
