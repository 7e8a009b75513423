# An agent in a pod. It mounts its token as a file, which follows a rotation as a variable would not.
apiVersion: v1
kind: Pod
metadata:
  name: helper
  labels: {app: helper}
spec:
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
          valueFrom: {secretKeyRef: {name: helper-matrix-token, key: url}}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: token, mountPath: /var/run/matrix}
  volumes:
    - name: token
      secret: {secretName: helper-matrix-token}
