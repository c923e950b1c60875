{{- if .Values.istio.enabled }}
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  {{- include "veil.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "veil.selector" . | nindent 6 }}
  mtls:
    mode: STRICT
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  {{- include "veil.metadata" . | nindent 2 }}
spec:
  host: {{ include "veil.host" . }}
  trafficPolicy:
    tls:
      mode: ISTIO_MUTUAL
    # Keeps a caller on the replica that has its keys loaded. Calls without the header go to one at random.
    loadBalancer:
      consistentHash:
        httpHeaderName: veil-key-set
        ringHash:
          minimumRingSize: 8192
      # Outlier detection would turn this on, and each zone would then hash over its own pods alone.
      localityLbSetting:
        enabled: false
    connectionPool:
      tcp:
        connectTimeout: 2s
    # The hash would send every retry to the same failing pod. Istio reads a status only in a response's headers,
    # where the server puts its own faults (UNAVAILABLE and INTERNAL) and never a caller's mistake.
    outlierDetection:
      consecutive5xxErrors: 3
      interval: 5s
      baseEjectionTime: 15s
      maxEjectionPercent: 50
    {{- if .Values.web.enabled }}
    # A port inherits nothing from the settings above.
    portLevelSettings:
      - port:
          number: 50052
        tls:
          mode: ISTIO_MUTUAL
        # A page cannot set a header, so its key set is in the URL.
        loadBalancer:
          consistentHash:
            httpQueryParameterName: keyset
            ringHash:
              minimumRingSize: 8192
          localityLbSetting:
            enabled: false
        connectionPool:
          tcp:
            connectTimeout: 2s
          http:
            h2UpgradePolicy: DO_NOT_UPGRADE
    {{- end }}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  {{- include "veil.metadata" . | nindent 2 }}
spec:
  hosts: {{ prepend .Values.istio.hosts (include "veil.host" .) | toJson }}
  gateways: {{ prepend .Values.istio.gateways "mesh" | toJson }}
  # No retries here: the SDK retries whole operations, and knows which are safe.
  http:
    {{- if .Values.web.enabled }}
    - name: web
      match:
        - headers:
            sec-websocket-protocol:
              exact: veil.v1
        - port: 50052
      route:
        - destination:
            host: {{ include "veil.host" . }}
            port:
              number: 50052
    {{- end }}
    - name: keys
      match:
        - uri:
            prefix: /veil.v1.KeyExchange/
      # The SDK's own deadline for one part.
      timeout: 300s
      retries:
        attempts: 0
      route:
        - destination:
            host: {{ include "veil.host" . }}
            port:
              number: 50051
    # With no timeout Istio sets none. A prediction may queue for minutes, and a CSPS stream has no end.
    - name: streams
      retries:
        attempts: 0
      route:
        - destination:
            host: {{ include "veil.host" . }}
            port:
              number: 50051
{{- end }}
