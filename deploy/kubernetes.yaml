# Two Likewise replicas on a PostgreSQL that you provide. docs/deploying.md says how to make the Secret.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: likewise
spec:
  replicas: 2
  # For restarts and new settings. Before a new version, scale to 0: two versions must not share the database.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: likewise}
  template:
    metadata:
      labels: {app: likewise}
    spec:
      automountServiceAccountToken: false
      # They would be variables that start with LIKEWISE_ and are no settings.
      enableServiceLinks: false
      # The time that running requests get after SIGTERM.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: likewise}
      containers:
        - name: likewise
          # Build it from the Dockerfile, and push it to your registry.
          image: registry.example.com/likewise:VERSION
          envFrom:
            - secretRef: {name: likewise}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # A new pod builds every index, and on another processor than the image's it compiles the kernels.
          # It answers /healthz meanwhile, and gets traffic once /readyz does.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # Connections keep coming until every node has heard that the pod is going.
            preStop:
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {name: cache, mountPath: /data}
      volumes:
        - name: cache
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: likewise
spec:
  selector: {app: likewise}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: likewise
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: likewise}
