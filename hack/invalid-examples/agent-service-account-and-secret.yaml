# Refused: serviceAccountName replaces the token Secret
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: service-account-and-secret
spec:
  connectorRef: {name: main}
  serviceAccountName: helper
  token: {existingSecret: brought}
