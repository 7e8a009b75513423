# Lets an overlay's images field rewrite the connector's image as well as the operator's.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
