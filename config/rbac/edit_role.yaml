# An Agent gets no more than its connector's allowedAgents grants to its namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: matrix-operator-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [matrixconnector.dev]
    resources: [agents]
    verbs: [create, delete, deletecollection, patch, update]
