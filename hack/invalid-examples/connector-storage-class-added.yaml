# Refused: storageClassName is immutable
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: storage-class-added
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
---
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: storage-class-added
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  storage: {storageClassName: fast}
