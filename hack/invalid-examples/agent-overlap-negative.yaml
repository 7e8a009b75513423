# Refused: must be a duration from 0s to 720h
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: overlap-negative
spec:
  connectorRef: {name: main}
  token: {overlap: -5m}
