# Refused: must be a size of at least 64Mi
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: size-in-gb
spec:
  homeserver: {url: "http://synapse:8008", serverName: example.org}
  storage: {size: 10GB}
