# No Istio: tokens over the server's own TLS, and S3 with a stored key.
image:
  repository: registry.example.com/veil
keyStore:
  url: s3://veil/keys
  credentialsSecret: veil-s3
auth:
  tokensSecret: veil-tokens
istio:
  enabled: false
tls:
  secret: veil-tls
