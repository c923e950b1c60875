{{- $stopSeconds := add .Values.drainDelaySeconds .Values.drainSeconds }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "veil.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  # One at a time, since every pod that comes or goes moves callers to a cold cache.
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  minReadySeconds: 10
  selector:
    matchLabels:
      {{- include "veil.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "veil.selector" . | nindent 8 }}
        sidecar.istio.io/inject: {{ .Values.istio.enabled | quote }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
        {{- if .Values.istio.enabled }}
        # The sidecar must be there before the server reaches for S3, and until it has drained.
        proxy.istio.io/config: |
          holdApplicationUntilProxyStarts: true
          terminationDrainDuration: {{ $stopSeconds }}s
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "veil.name" . }}
      # A Service's name would otherwise become variables that start with VEIL_, as the server's own do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $stopSeconds 5 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: veil
          image: {{ required "Set image.repository." .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          ports:
            - name: grpc
              containerPort: 50051
            {{- if .Values.web.enabled }}
            - name: web
              containerPort: 50052
            {{- end }}
            - name: http-metrics
              containerPort: 9464
          env:
            {{- include "veil.env" . | trim | nindent 12 }}
          {{- with .Values.keyStore.credentialsSecret }}
          envFrom:
            - secretRef:
                name: {{ . }}
          {{- end }}
          # Over HTTP, because the kubelet's gRPC probes cannot speak TLS.
          startupProbe:
            httpGet: { port: http-metrics, path: /livez }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { port: http-metrics, path: /livez }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { port: http-metrics, path: /readyz }
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: data, mountPath: /data }
            {{- if .Values.modelsVolume }}
            - { name: models, mountPath: /models, readOnly: true }
            {{- end }}
            {{- if .Values.auth.tokensSecret }}
            - { name: tokens, mountPath: /etc/veil/tokens, readOnly: true }
            {{- end }}
            {{- if .Values.modelAccess }}
            - { name: access, mountPath: /etc/veil/access, readOnly: true }
            {{- end }}
            {{- if .Values.tls.secret }}
            - { name: tls, mountPath: /etc/veil/tls, readOnly: true }
            {{- end }}
      volumes:
        - name: data
          emptyDir: {}
        {{- with .Values.modelsVolume }}
        - name: models
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- with .Values.auth.tokensSecret }}
        - name: tokens
          secret:
            secretName: {{ . }}
        {{- end }}
        {{- if .Values.modelAccess }}
        - name: access
          configMap:
            name: {{ include "veil.name" . }}
        {{- end }}
        {{- with .Values.tls.secret }}
        - name: tls
          secret:
            secretName: {{ . }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "veil.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . }}
        {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
