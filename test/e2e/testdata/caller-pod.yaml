apiVersion: v1
kind: Pod
metadata:
  name: caller
  labels: {app: caller}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: agent
      image: kind.local/fixtures:dev
      imagePullPolicy: Never
      command: [caller]
      env:
        - name: MATRIX_MCP_URL
          valueFrom: {secretKeyRef: {name: caller-matrix-token, key: url}}
        - {name: MATRIX_MCP_TOKEN_FILE, value: /var/run/matrix/token}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: token, mountPath: /var/run/matrix}
  volumes:
    - name: token
      secret: {secretName: caller-matrix-token}
