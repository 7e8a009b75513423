apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: matrix-operator-leader-election
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: matrix-operator-leader-election}
subjects:
  - kind: ServiceAccount
    name: matrix-operator
