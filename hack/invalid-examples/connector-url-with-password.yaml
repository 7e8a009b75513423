# Refused: with no password
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: url-with-password
spec:
  homeserver: {url: "https://admin:secret@example.org", serverName: example.org}
