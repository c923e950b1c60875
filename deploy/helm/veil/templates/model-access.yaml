{{- if .Values.modelAccess }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "veil.metadata" . | nindent 2 }}
data:
  model-access: |
    {{- range $caller, $models := .Values.modelAccess }}
    {{ $caller }} models={{ join "," $models }}
    {{- end }}
{{- end }}
