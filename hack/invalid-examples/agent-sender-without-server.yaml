# Refused: must be @alice:example.org
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: sender-without-server
spec:
  connectorRef: {name: main}
  senders: ["@alice"]
