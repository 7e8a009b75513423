apiVersion: v1
kind: ServiceAccount
metadata:
  name: matrix-operator
