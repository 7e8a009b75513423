# Refused: must be an object's name
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: secret-name-upper-case
spec:
  connectorRef: {name: main}
  token: {secretName: Helper_Token}
