# PostgreSQL under clogfs, with the least privileges that it needs, for Kubernetes 1.30 or later.
# The namespace must allow the "privileged" Pod Security level. See clogfs-containers(7).
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      terminationGracePeriodSeconds: 300
      containers:
        - name: postgres
          image: postgres-clogfs  # What the Dockerfile builds.
          env:
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: postgres, key: password}
          volumeMounts:
            # Up to 17, also set PGDATA to a folder inside this one.
            - {name: data, mountPath: /var/lib/postgresql}
          resources:
            limits:
              # The name under which your device plugin offers /dev/fuse. A hostPath volume shows
              # the device, but only a privileged container may open it.
              example.com/fuse: 1
          securityContext:
            capabilities:
              drop: [ALL]
              # The official image needs the first five. clogfs adds the rest.
              add: [CHOWN, DAC_OVERRIDE, FOWNER, SETGID, SETUID, KILL, SYS_ADMIN, SYS_CHROOT]
            seccompProfile: {type: RuntimeDefault}
            appArmorProfile: {type: Unconfined}  # The runtime's own profile forbids every mount.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
