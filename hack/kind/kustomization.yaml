# What runs on kind beside the operator: the sample connector, a homeserver and the example agent.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: matrix
resources:
  - ../../config/samples
  - dendrite.yaml
  - helper.yaml
patches:
  - target: {kind: MatrixConnector}
    patch: |
      - {op: replace, path: /spec/homeserver/url, value: "http://dendrite.matrix.svc:8008"}
  # The Agent is applied later, once its room exists.
  - patch: |
      $patch: delete
      apiVersion: matrixconnector.dev/v1alpha1
      kind: Agent
      metadata: {name: helper, namespace: matrix}
