# Refused: must be a duration of at least 1s in h, m or s
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: retention-in-days
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  storage: {retention: 7d}
