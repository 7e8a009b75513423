apiVersion: v1
kind: Namespace
metadata:
  name: matrix-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
