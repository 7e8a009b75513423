{{- if .Values.rbac.aggregate }}
{{- range $role := list "view" "edit" "admin" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "matrix-operator.name" $ }}-{{ $role }}
  labels:
    {{- include "matrix-operator.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules: {{- (printf "files/rbac/%s_role.yaml" $role | $.Files.Get | fromYaml).rules | toYaml | nindent 2 }}
{{- end }}
{{- end }}
