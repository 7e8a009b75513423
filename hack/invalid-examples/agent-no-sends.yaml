# Refused: spec.limits.sendsPerMinute in body should be greater than or equal to 1
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: no-sends
spec:
  connectorRef: {name: main}
  limits: {sendsPerMinute: 0}
