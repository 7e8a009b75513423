image:
  # Holds both images, as <registry>/operator and <registry>/connector.
  registry: ghcr.io/matrix-connector
  # The tag of both. Empty means the chart's appVersion.
  tag: ""
  # Pins of the form sha256:..., which win over the tag.
  operatorDigest: ""
  connectorDigest: ""
  pullPolicy: IfNotPresent
# For the operator's pod. A connector's go into its spec.podTemplate.
imagePullSecrets: []

crds:
  # The CRDs are upgraded with the release and stay when it is uninstalled.
  # Turn this off if something else installs them.
  install: true

# Empty means the whole cluster. Otherwise the operator has rights in these namespaces
# alone. They must exist, and include those of the MatrixConnectors and of their Agents.
watchNamespaces: []

rbac:
  # Lets the built-in view role read both resources, edit write Agents, and admin write both.
  aggregate: true

clusterDomain: cluster.local
# debug, info, warn or error.
logLevel: info

# One replica leads and the others stand by. Connectors keep serving while none runs.
replicas: 1
resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 512Mi
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# Scrapes the operator and every connector. Needs the Prometheus Operator's CRDs.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}

# A PrometheusRule, written for the labels that podMonitor sets.
alerts:
  enabled: false
  # How long an event may wait for its agent before MatrixAgentSilent fires.
  silentAfterSeconds: 600
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
