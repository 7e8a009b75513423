# Refused: must be an http:// or https:// URL
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: push-url-without-scheme
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  appservice: {url: main.matrix.svc}
