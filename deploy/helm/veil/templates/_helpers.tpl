{{- define "veil.name" -}}
{{ contains "veil" .Release.Name | ternary .Release.Name (print .Release.Name "-veil") | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "veil.host" -}}
{{ include "veil.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.istio.clusterDomain }}
{{- end }}

{{- define "veil.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "veil.metadata" -}}
name: {{ include "veil.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "veil.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Not empty for a URL whose host looks like a Service of the cluster. */}}
{{- define "veil.isService" -}}
{{- if regexMatch `^(https?://[\w-]+|http://[\w-]+\.[\w-]+|https?://[\w.-]+\.svc(\.[\w.-]*)?)(:[0-9]+)?(/|$)` . }}true{{ end }}
{{- end }}

{{/*
The port that a network policy must open for a URL, given as (list ROOT URL KEY). A policy sees a connection after a
Service has turned its own port into the pod's, and only the operator knows that one.
*/}}
{{- define "veil.egressPort" -}}
{{- $url := index . 1 }}
{{- $key := index . 2 }}
{{- $stated := get (first .).Values.networkPolicy.podPorts $key }}
{{- if $stated }}
  {{- $stated }}
{{- else if include "veil.isService" $url }}
  {{- fail (printf "%s looks like a Service. Set networkPolicy.podPorts.%s to the port that its pods listen on." $url $key) }}
{{- else }}
  {{- regexFind ":[0-9]+$" (urlParse $url).host | trimPrefix ":" | default (hasPrefix "http:" $url | ternary 80 443) }}
{{- end }}
{{- end }}

{{/* The server's environment: each flag that is set, as its VEIL_* variable, and then `env`. */}}
{{- define "veil.env" -}}
{{- $flags := dict
  "key-store" (required "Set keyStore.url: replicas share their key sets through S3." .Values.keyStore.url)
  "s3-endpoint" .Values.keyStore.endpoint
  "web-listen" (and .Values.web.enabled "0.0.0.0:50052")
  "web-origin" (join "," .Values.web.origins)
  "drain-delay-seconds" .Values.drainDelaySeconds
  "drain-seconds" .Values.drainSeconds
  "tokens-file" (and .Values.auth.tokensSecret "/etc/veil/tokens/tokens")
  "jwks" .Values.auth.jwt.jwksUrl
  "jwt-issuer" .Values.auth.jwt.issuer
  "jwt-audience" .Values.auth.jwt.audience
  "trust-mesh-identity" .Values.auth.meshIdentity
  "trust-mesh-tls" .Values.istio.enabled
  "allow-anonymous" .Values.auth.anonymous
  "model-access" (and (not (empty .Values.modelAccess)) "/etc/veil/access/model-access")
  "caller-budget" .Values.budget.perCaller
  "tls-cert" (and .Values.tls.secret "/etc/veil/tls/tls.crt")
  "tls-key" (and .Values.tls.secret "/etc/veil/tls/tls.key")
  "tls-client-ca" (and .Values.tls.mutual "/etc/veil/tls/ca.crt")
}}
{{- $env := dict "AWS_REGION" .Values.keyStore.region }}
{{- range $source := list $flags .Values.settings }}
  {{- range $flag, $value := $source }}
    {{- if not (has (toString $value) (list "" "false")) }}
      {{- $_ := set $env (print "VEIL_" (replace "-" "_" $flag | upper)) $value }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $env = mergeOverwrite $env .Values.env }}
{{- if not (hasKey $env "VEIL_THREADS") }}
- name: VEIL_THREADS
  valueFrom:
    resourceFieldRef:
      resource: requests.cpu
{{- end }}
{{- with .Values.budget.storeSecret }}
- name: VEIL_BUDGET_STORE
  valueFrom:
    secretKeyRef:
      name: {{ . }}
      key: url
{{- end }}
{{- range $name, $value := $env }}
- name: {{ $name }}
  {{- /* toJson keeps a large number out of exponent form. */}}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
{{- end }}
{{- end }}
