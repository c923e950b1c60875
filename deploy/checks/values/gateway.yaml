# Callers outside the mesh, browsers among them, with tokens and budgets, through an Istio gateway.
image:
  repository: registry.example.com/veil
  pullSecrets: [registry]
keyStore:
  url: s3://veil/keys
  endpoint: http://s3.storage
  credentialsSecret: veil-s3
auth:
  tokensSecret: veil-tokens
  jwt:
    jwksUrl: https://login.example.com/jwks.json
    issuer: https://login.example.com/
    audience: veil
budget:
  perCaller: 1000/day
  storeSecret: veil-budgets
web:
  enabled: true
  origins: [https://app.example.com, https://admin.example.com]
istio:
  gateways: [istio-ingress/public]
  hosts: [veil.example.com]
networkPolicy:
  podPorts:
    keyStore: 8333
  clients:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: istio-ingress
  egress:
    - ports:
        - port: 4318
env:
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector.monitoring:4318
