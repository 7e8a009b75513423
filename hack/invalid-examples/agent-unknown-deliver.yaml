# Refused: supported values: "None", "Mentions", "Threads", "All"
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: unknown-deliver
spec:
  connectorRef: {name: main}
  rooms:
    - {room: "#ops:example.org", deliver: Always}
