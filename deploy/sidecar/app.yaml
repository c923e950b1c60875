# An app with `veil proxy` in its pod, on the trusted side. The app calls localhost:8000 (REST) or localhost:8001 (gRPC).
# Change the two images and VEIL_SERVER, and make the Secret: kubectl create secret generic veil-token --from-file=token
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: app
  template:
    metadata:
      labels:
        app.kubernetes.io/name: app
    spec:
      # A Service's name would otherwise become variables that start with VEIL_, as the proxy's own do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: veil-proxy
          image: registry.example.com/veil:0.3.0
          # This makes it a sidecar, which starts before the app and stops after it.
          restartPolicy: Always
          args: [proxy]
          env:
            - { name: VEIL_SERVER, value: "veil.example.com:443" }
            - { name: VEIL_KEY_DIR, value: /keys/veil }
            - name: VEIL_TOKEN
              valueFrom:
                secretKeyRef: { name: veil-token, key: token }
          # The kubelet's HTTP probes go to the pod's address, on which the proxy does not listen.
          startupProbe:
            exec: &live
              command:
                - node
                - -e
                - "fetch('http://127.0.0.1:8000/v2/health/live').then(({ ok }) => process.exit(ok ? 0 : 1))"
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 30
          livenessProbe:
            exec: *live
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: keys, mountPath: /keys }
      containers:
        - name: app
          image: registry.example.com/app:1.0.0
          securityContext: *restricted
      volumes:
        # The secret keys. Only the proxy mounts them, and they stay off the node's disk.
        - name: keys
          emptyDir:
            medium: Memory
