# Refused: a key needs the name of its ConfigMap
apiVersion: matrixconnector.dev/v1alpha1
kind: MatrixConnector
metadata:
  name: ca-key-without-name
spec:
  homeserver: {url: "https://example.org", serverName: example.org, caBundle: {key: ca.pem}}
