{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "veil.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "veil.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # A rule with no peers would admit everyone, so an empty list drops its rule.
  ingress:
    {{- with .Values.networkPolicy.clients }}
    - from:
        {{- toYaml . | nindent 8 }}
      ports:
        - port: 50051
        {{- if $.Values.web.enabled }}
        - port: 50052
        {{- end }}
    {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - from:
        {{- toYaml . | nindent 8 }}
      ports:
        - port: 9464
        {{- if $.Values.istio.enabled }}
        # The sidecar serves the pod's metrics with its own, outside mutual TLS.
        - port: 15020
        {{- end }}
    {{- end }}
  egress:
    - ports:
        - { port: {{ .Values.networkPolicy.podPorts.dns }}, protocol: UDP }
        - { port: {{ .Values.networkPolicy.podPorts.dns }}, protocol: TCP }
    # The stores and the JWKS. A policy cannot name hosts, so these are open by port.
    - ports:
        - port: {{ include "veil.egressPort" (list . .Values.keyStore.endpoint "keyStore") }}
        {{- with .Values.auth.jwt.jwksUrl }}
        - port: {{ include "veil.egressPort" (list $ . "jwks") }}
        {{- end }}
        {{- if .Values.budget.storeSecret }}
        - port: {{ .Values.networkPolicy.podPorts.budgetStore }}
        {{- end }}
    {{- if not .Values.keyStore.credentialsSecret }}
    # The node's EKS Pod Identity agent, which gives out the service account's credentials.
    - to:
        - ipBlock: { cidr: 169.254.170.23/32 }
        - ipBlock: { cidr: "fd00:ec2::23/128" }
      ports:
        - port: 80
    {{- end }}
    {{- if .Values.istio.enabled }}
    # istiod
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ .Values.istio.namespace }}
      ports:
        - port: 15012
    {{- end }}
    {{- with .Values.networkPolicy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
