apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata: {name: 3.cpo}
spec:
  connectorRef: {name: main, namespace: matrix}
  rooms:
    - room: "!31hneApxJ_1o-63DmFrpeqnkFfWppnzWso1JvH3ogLM"
    - room: "#büro:example.org:8448"
  senders: ["@Alice:example.org", "@*:localhost:8008", planner, team-a/planner, "team-a/*"]
  tools: ["*"]
  limits: {agentTurns: 0}
  token: {overlap: 0s}
