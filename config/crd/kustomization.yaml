apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - bases/matrixconnector.dev_agents.yaml
  - bases/matrixconnector.dev_matrixconnectors.yaml
