# Refused: must be @alice:example.org
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: invitee-partial-wildcard
spec:
  connectorRef: {name: main}
  mayInvite: ["@ops-*:example.org"]
