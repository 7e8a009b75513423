image: {registry: example.org/matrix, tag: v9, pullPolicy: Always}
imagePullSecrets: [{name: registry}]
watchNamespaces: [matrix]
clusterDomain: cluster.example
logLevel: debug
replicas: 2
resources: {limits: {cpu: 1}}
podLabels: {team: chat}
podAnnotations: {example.org/note: "a: b"}
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: dedicated, operator: Exists}]
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector: {matchLabels: {team: chat}}
dashboard: {enabled: true, labels: {folder: chat}}
