# First: kubectl create secret generic voxtick --from-literal=api-key=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: voxtick
spec:
  # With no `replicas`, applying this again does not undo the autoscaler's work.
  selector:
    matchLabels:
      app: voxtick
  strategy:
    rollingUpdate:
      maxSurge: 1 # This needs a spare GPU. Without one, swap the two numbers.
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app: voxtick
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      # Kubernetes would set VOXTICK_PORT to the service's URL, and the server would read it as --port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The pause before SIGTERM, then the drain, and a margin.
      terminationGracePeriodSeconds: 135
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
      containers:
        - name: voxtick
          image: voxtick:0.1.0 # Build it from deploy/Dockerfile, and push it to your own registry.
          # The model is named, so that a missing GPU is an error and not a change of voice.
          args: [serve, --model, kyutai/tts-1.6b-en_fr, --device, cuda, --drain-timeout, "120"]
          env:
            - name: VOXTICK_API_KEY
              valueFrom:
                secretKeyRef:
                  name: voxtick
                  key: api-key
          ports:
            - name: http
              containerPort: 8080
          resources:
            requests:
              cpu: "4"
              memory: 16Gi
            limits:
              memory: 16Gi
              nvidia.com/gpu: 1
          # The first start downloads 4 GB and compiles.
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            failureThreshold: 240
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            failureThreshold: 2
          # Five minutes, in which the server replaces a worker on its own and keeps its sockets.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 30
          lifecycle:
            # A service does not retry, so the pod must leave it before it refuses connections.
            preStop:
              exec:
                command: [sleep, "5"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cache
              mountPath: /cache
      volumes:
        - name: cache
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: voxtick
spec:
  selector:
    app: voxtick
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: voxtick
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: voxtick
---
# Its metric comes from deploy/prometheus-adapter.yaml.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: voxtick
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: voxtick
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Pods
      pods:
        metric:
          name: voxtick_slot_use
        target:
          type: AverageValue
          averageValue: 600m # A new pod takes minutes to start.
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - type: Pods
          value: 1
          periodSeconds: 300
