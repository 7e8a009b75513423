# Installs what the chart installs with its default values: kubectl apply -k config/default
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: matrix-system
resources:
  - namespace.yaml
  - ../crd
  - ../rbac
  - ../manager
