apiVersion: v1
kind: ServiceAccount
metadata:
  name: projected
---
apiVersion: matrixconnector.dev/v1alpha1
kind: Agent
metadata:
  name: projected
spec:
  connectorRef: {name: main}
  rooms:
    - room: "#ops:example.org"
  serviceAccountName: projected
---
apiVersion: v1
kind: Pod
metadata:
  name: projected
  labels: {app: projected}
spec:
  serviceAccountName: projected
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: agent
      image: kind.local/fixtures:dev
      imagePullPolicy: Never
      command: [agent, --token-file=/var/run/matrix/token]
      env:
        - name: MATRIX_MCP_URL
          value: http://main:8080/mcp
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: token, mountPath: /var/run/matrix}
  volumes:
    - name: token
      projected:
        sources:
          - serviceAccountToken: {audience: matrixconnector.dev/matrix/main, path: token}
