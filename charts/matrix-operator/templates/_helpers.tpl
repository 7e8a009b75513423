{{/* A Deployment's selector cannot change, so these two labels never may. */}}
{{- define "matrix-operator.selector" -}}
app.kubernetes.io/name: matrix-operator
app.kubernetes.io/instance: {{ include "matrix-operator.name" . }}
{{- end }}

{{- define "matrix-operator.labels" -}}
{{ include "matrix-operator.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The release's name, made distinct from a parent chart's objects. */}}
{{- define "matrix-operator.name" -}}
{{- if contains "matrix-operator" .Release.Name }}
{{- .Release.Name }}
{{- else }}
{{- printf "%s-matrix-operator" (trunc 47 .Release.Name) }}
{{- end }}
{{- end }}

{{/* Takes the root context and "operator" or "connector". */}}
{{- define "matrix-operator.image" -}}
{{- $root := index . 0 }}
{{- $name := index . 1 }}
{{- $image := $root.Values.image }}
{{- trimSuffix "/" $image.registry }}/{{ $name }}:{{ $image.tag | default $root.Chart.AppVersion }}
{{- with get $image (print $name "Digest") }}@{{ . }}{{ end }}
{{- end }}

{{- define "matrix-operator.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "matrix-operator.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
