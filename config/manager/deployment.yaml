apiVersion: apps/v1
kind: Deployment
metadata:
  name: matrix-operator
spec:
  replicas: 1
  template:
    spec:
      serviceAccountName: matrix-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: ghcr.io/matrix-connector/operator:v0.1.0
          imagePullPolicy: IfNotPresent
          env:
            - name: CONNECTOR_IMAGE
              value: ghcr.io/matrix-connector/connector:v0.1.0
          args:
            - --connector-image=$(CONNECTOR_IMAGE)
            - --cluster-domain=cluster.local
            - --log-level=info
            - --leader-elect
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
