# Refused: Unsupported value: "send_message"
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: unknown-tool
spec:
  connectorRef: {name: main}
  tools: [send_message]
