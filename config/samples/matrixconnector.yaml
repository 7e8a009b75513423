apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: main
  namespace: matrix
spec:
  homeserver:
    url: http://synapse.matrix.svc:8008
    serverName: example.org
