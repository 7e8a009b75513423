# Refused: cannot be set with existingSecret
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: two-token-secrets
spec:
  connectorRef: {name: main}
  token: {secretName: one, existingSecret: other}
