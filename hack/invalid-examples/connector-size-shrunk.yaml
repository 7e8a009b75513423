# Refused: cannot shrink
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: size-shrunk
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  storage: {size: 2Gi}
---
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: size-shrunk
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  storage: {size: 1500Mi}
