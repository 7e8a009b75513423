# Refused: spec.homeserver: Required value
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: no-homeserver
spec:
  storage: {size: 1Gi}
