# Each node needs a name of its own, and clients must reach a node before it is ready:
# it is they who restore their locks on it.
apiVersion: v1
kind: Service
metadata:
  name: quorumlock
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: quorumlock}
  ports:
    - {name: redis, port: 6379}
---
# A drain takes one node at a time, and the next only when the last votes again.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: quorumlock
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: quorumlock}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quorumlock
spec:
  replicas: 3
  serviceName: quorumlock
  # No node is ready until all vote, so at first they must start together.
  # An update still replaces them one by one.
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate
  selector:
    matchLabels: {app: quorumlock}
  template:
    metadata:
      labels: {app: quorumlock}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: quorumlock}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels: {app: quorumlock}
      containers:
        - name: redis
          image: quorumlock-node
          # A node keeps nothing on disk. After a restart, the guard makes up for that.
          command: [redis-server, --save, "", --requirepass, $(REDLOCK_PASSWORD)]
          env:
            - name: REDLOCK_NODES
              value: quorumlock-0.quorumlock,quorumlock-1.quorumlock,quorumlock-2.quorumlock
            - name: REDLOCK_RESTART_GUARD
              value: 30s
            - name: REDLOCK_PASSWORD
              valueFrom:
                secretKeyRef: {name: quorumlock, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          # A new container becomes ready when every node votes. The file keeps it so
          # while another node restarts, and is gone when this one does.
          readinessProbe:
            exec:
              command:
                - sh
                - -ec
                - |
                  test -e /tmp/voted || redlock doctor --wait 50s
                  : >/tmp/voted
                  redis-cli ping
            periodSeconds: 5
            timeoutSeconds: 60
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 999
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile: {type: RuntimeDefault}
