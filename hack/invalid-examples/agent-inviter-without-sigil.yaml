# Refused: must be @alice:example.org
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: inviter-without-sigil
spec:
  connectorRef: {name: main}
  invitesFrom: ["alice:example.org"]
