# The proxy beside an application in each pod. It needs Kubernetes 1.29 or later.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-waggle
data:
  waggle.yaml: |
    to: http://127.0.0.1:8000
    health_path: /healthz
    admin: 0.0.0.0:9090
    grace: 5s
    drain: 30s
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      # This covers the proxy's grace, its 5 s for kept connections and its drain, and then the application's exit.
      terminationGracePeriodSeconds: 60
      # The application must outlive the proxy's queue. Kubernetes stops a container
      # of this kind only after the ordinary ones have ended.
      initContainers:
        - name: app
          image: shop:1
          restartPolicy: Always
      containers:
        - name: waggle
          image: waggle:1
          args: [--config, /etc/waggle/waggle.yaml]
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/waggle, readOnly: true}
            - {name: bodies, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: shop-waggle}
        - name: bodies
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports:
    - {name: http, port: 80, targetPort: http}
