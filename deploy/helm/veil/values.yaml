image:
  # Required: where you pushed the image that deploy/Dockerfile builds.
  repository: ""
  # The chart's appVersion when empty.
  tag: ""
  pullSecrets: []

# A volume source, such as `persistentVolumeClaim: {claimName: models}`. Empty serves the models in the image.
modelsVolume: {}

keyStore:
  # Required: s3://BUCKET/PREFIX.
  url: ""
  # Empty for Amazon S3.
  endpoint: ""
  region: us-east-1
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Empty leaves it to the service account's role.
  credentialsSecret: ""

# Choose at least one.
auth:
  # A Secret whose key `tokens` has lines of `caller token`, which may end in `models=A,B`.
  tokensSecret: ""
  jwt:
    jwksUrl: ""
    issuer: ""
    audience: ""
  # The caller is the workload that Istio authenticated.
  meshIdentity: false
  # Everyone is one caller, and can use or delete any key set whose id they know.
  anonymous: false

# The models that each caller may use, by its name in the log, as `"mesh:spiffe://…": [loans]`. ["*"] is every model,
# and the caller "*" is all others. Unless this is empty, a caller that neither it nor its token speaks for gets none.
modelAccess: {}

budget:
  # The inputs that each caller gets answered, such as 1000/day. Empty for no limit.
  perCaller: ""
  # A Secret whose key `url` names the Redis or Valkey in which replicas count. Use rediss:// unless the store is in
  # the mesh: the chart cannot read the URL, and under Istio the server accepts one without TLS.
  storeSecret: ""

# For browsers: WebSocket on port 50052. Through an Istio gateway it shares the hosts of gRPC.
web:
  enabled: false
  # The pages that may connect, such as https://app.example.com.
  origins: []

# The server's own TLS, for clusters without Istio. Tokens need one or the other, or `settings.trust-mesh-tls: true`.
tls:
  # A kubernetes.io/tls Secret.
  secret: ""
  # Demands a client certificate that the Secret's ca.crt has signed, and takes the caller from it.
  mutual: false

# Any other flag of `veil serve`, without its leading dashes.
settings:
  # The flag's default follows the node's cores, not the pod's, and each worker has its own cache of weights.
  workers: 1
  # 25 callers on the light plan. Raise the memory below with it.
  key-cache-mb: 2000
  # Encoded weights, in each worker. Raise the memory with it too.
  weight-cache-mb: 300
  # 10 MB for each caller on the light plan that the bucket is to hold.
  key-store-mb: 400000
# More environment variables, by name.
env: {}

# A pod that is told to stop takes calls for the delay, while proxies learn of it, and then finishes those it has.
drainDelaySeconds: 5
drainSeconds: 60

# A prediction uses one thread for each requested core. There is no CPU limit, since throttling stalls them all.
resources:
  requests:
    cpu: "2"
    memory: 4Gi
  limits:
    memory: 4Gi

# Used when autoscaling is off.
replicas: 2
autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 10
  cpuPercent: 60

disruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may call. The default is the release's namespace; add your gateway's.
  clients:
    - podSelector: {}
  # Those that may read metrics.
  scrapers:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # A policy must name the port that pods listen on, which need not be their Service's. 0 takes the port in the URL,
  # which is right for a host outside the cluster.
  podPorts:
    dns: 53
    keyStore: 0
    jwks: 0
    # Never 0, since its URL is in a Secret.
    budgetStore: 6379
  # Egress rules beyond DNS, istiod, EKS Pod Identity, and the ports of the stores and the JWKS.
  egress: []

# Sidecar mode. A namespace that enforces `baseline` or `restricted` needs Istio's CNI plugin.
istio:
  enabled: true
  namespace: istio-system
  clusterDomain: cluster.local
  # To serve callers outside the mesh: existing Gateways as NAMESPACE/NAME, and their host names.
  gateways: []
  hosts: []

serviceAccountAnnotations: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
