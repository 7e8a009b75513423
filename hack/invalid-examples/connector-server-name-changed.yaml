# Refused: is immutable
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: server-name-changed
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
---
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: server-name-changed
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.com}
