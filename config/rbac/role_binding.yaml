apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: matrix-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: matrix-operator}
subjects:
  - kind: ServiceAccount
    name: matrix-operator
