apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: matrix-operator
      app.kubernetes.io/instance: matrix-operator
configurations:
  - images.yaml
