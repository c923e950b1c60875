{{- /* Values that would install a server that cannot start, or one that trusts what it should not. */}}
{{- $auth := .Values.auth }}
{{- $istio := .Values.istio }}
{{- if not (or $auth.tokensSecret $auth.jwt.jwksUrl $auth.meshIdentity $auth.anonymous .Values.tls.mutual) }}
  {{- fail "Say who may call: set auth.tokensSecret, auth.jwt, auth.meshIdentity, tls.mutual or auth.anonymous." }}
{{- end }}
{{- if and $auth.jwt.jwksUrl (not (and $auth.jwt.issuer $auth.jwt.audience)) }}
  {{- fail "auth.jwt needs its issuer and audience." }}
{{- end }}
{{- if and $auth.meshIdentity (not $istio.enabled) }}
  {{- fail "auth.meshIdentity needs istio.enabled: with no sidecar, a caller could claim any identity." }}
{{- end }}
{{- if and $auth.meshIdentity $istio.gateways (not (or $auth.tokensSecret $auth.jwt.jwksUrl)) }}
  {{- fail "Under auth.meshIdentity, everyone who comes through a gateway would be one caller. Use tokens." }}
{{- end }}
{{- if ne (get .Values.settings "trust-mesh-tls" | toString) "true" }}
  {{- if and (or $auth.tokensSecret $auth.jwt.jwksUrl) (not (or $istio.enabled .Values.tls.secret)) }}
    {{- fail "Tokens would travel without TLS. Set tls.secret or istio.enabled, or settings.trust-mesh-tls for another mesh." }}
  {{- end }}
  {{- range $url := list $auth.jwt.jwksUrl .Values.keyStore.endpoint }}
    {{- $isLoopback := regexMatch `^http://(localhost|127\.0\.0\.1)(:[0-9]+)?(/|$)` $url }}
    {{- if and (hasPrefix "http:" $url) (not $isLoopback) (not (and $istio.enabled (include "veil.isService" $url))) }}
      {{- fail (printf "%s has no TLS, and is no Service behind Istio. Use https://, or set settings.trust-mesh-tls for another mesh." $url) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and .Values.tls.secret $istio.enabled }}
  {{- fail "tls.secret would hide the veil-key-set header from Istio, which encrypts by itself. Choose one." }}
{{- end }}
{{- if and .Values.tls.mutual (not .Values.tls.secret) }}
  {{- fail "tls.mutual needs tls.secret." }}
{{- end }}
{{- if ne (empty $istio.gateways) (empty $istio.hosts) }}
  {{- fail "istio.gateways and istio.hosts go together." }}
{{- end }}
{{- if and .Values.web.origins (not .Values.web.enabled) }}
  {{- fail "web.origins needs web.enabled." }}
{{- end }}
{{- if ne (empty (or .Values.budget.perCaller (get .Values.settings "caller-budget"))) (empty .Values.budget.storeSecret) }}
  {{- fail "budget.perCaller and budget.storeSecret go together: with no store, each new pod would give a whole budget." }}
{{- end }}
