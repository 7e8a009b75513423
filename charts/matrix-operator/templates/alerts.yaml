{{- if .Values.alerts.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "matrix-operator.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "matrix-operator.labels" . | fromYaml) .Values.alerts.labels | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "SILENT_AFTER_SECONDS" (.Values.alerts.silentAfterSeconds | int | toString) | nindent 2 }}
{{- end }}
