# Refused: supported values: "Reaction", "Membership"
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: unknown-extra-event
spec:
  connectorRef: {name: main}
  extraEvents: [Typing]
