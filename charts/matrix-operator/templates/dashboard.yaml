{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "matrix-operator.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "matrix-operator.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  matrix-connector.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
