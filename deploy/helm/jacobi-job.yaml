# Runs the Jacobi example on four pods, each with one GPU. Replace the image with yours. If you have no GPUs, remove
# `resources`.
apiVersion: batch/v1
kind: Job
metadata:
  name: jacobi
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # Do not retry a failed pod: a rank that restarts alone would find that its job has ended.
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: jacobi
          image: farheap:0.1.0
          command: [farheap-jacobi, --size, "1024", --iters, "500"]
          env:
            - {name: FARHEAP_RANKS, value: "4"}
            # With the socket named, a missing daemon is an error. Otherwise the library would auto-start one.
            - {name: FARHEAP_SOCKET, value: /run/farheap/farheap.sock}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            # Other people's pods may run with the same uid, so a secret keeps them out of this job. Anyone who can
            # read this Job object can read the secret.
            - name: FARHEAP_JOB_SECRET
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}}
          resources:
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Mount the directory and not the socket, because each daemon creates a new socket. It is read-only so
          # that no pod can replace the socket.
          volumeMounts:
            - {name: farheap, mountPath: /run/farheap, readOnly: true}
      volumes:
        - name: farheap
          hostPath: {path: /run/farheap, type: Directory}
