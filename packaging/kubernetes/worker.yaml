# A worker on each dedicated node, in the staging stage. docs/fleet.md has what a node needs first.
apiVersion: v1
kind: Namespace
metadata:
  name: humanwork-sandbox
  labels:
    # The lower levels forbid every hostPath. But for those mounts, the pod meets "restricted".
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: worker
  namespace: humanwork-sandbox
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: humanwork-sandbox-worker}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: humanwork-sandbox-worker}
    spec:
      nodeSelector:
        humanwork.org/sandbox: eligible
      tolerations:
        - {key: humanwork.org/sandbox, operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The worker finishes its operations first, and the longest may take ten minutes.
      terminationGracePeriodSeconds: 720
      securityContext:
        runAsNonRoot: true
        runAsUser: 64990
        runAsGroup: 64990
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          # Give your registry, and pin the image by its digest.
          image: registry.example/humanwork-sandbox-worker@sha256:0000000000000000000000000000000000000000000000000000000000000000
          env:
            - name: SANDBOX_WORKER_TOKEN
              valueFrom:
                secretKeyRef: {name: worker, key: token}
          ports:
            # Runs live on nodes, not in pods, so the balancer addresses nodes.
            - {name: http, containerPort: 8080, hostPort: 8080}
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sockets, mountPath: /run/humanwork-sandbox, readOnly: true}
      volumes:
        # On a node without the package this does not exist, and the pod does not start.
        - name: sockets
          hostPath: {path: /run/humanwork-sandbox, type: Directory}
---
# The worker makes no connection of its own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: worker
  namespace: humanwork-sandbox
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: humanwork-sandbox-worker}
  policyTypes: [Ingress, Egress]
  ingress:
    # Add a "from" with your balancer's addresses.
    - ports: [{port: http}]
