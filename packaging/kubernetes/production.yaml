# What production adds to worker.yaml. The worker obeys the cutover gate, and reads its node's policy, so that it
# refuses a result whose limits are not those that the policy grants.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: worker
  namespace: humanwork-sandbox
spec:
  template:
    spec:
      containers:
        - name: worker
          env:
            - {name: SANDBOX_WORKER_STAGE, value: production}
            - {name: HUMANWORK_SANDBOX_POLICY_DIR, value: /opt/humanwork/sandbox-supervisor/policy}
          volumeMounts:
            - {name: shipped-policy, mountPath: /opt/humanwork/sandbox-supervisor/policy, readOnly: true}
            - {name: local-policy, mountPath: /etc/humanwork/sandbox, readOnly: true}
      volumes:
        # If a node lacks either folder the pod does not start, so it never serves without the policy.
        - name: shipped-policy
          hostPath: {path: /opt/humanwork/sandbox-supervisor/policy, type: Directory}
        # The token is not in this folder, but beside it.
        - name: local-policy
          hostPath: {path: /etc/humanwork/sandbox, type: Directory}
