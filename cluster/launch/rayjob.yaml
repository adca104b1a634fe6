# One run on Kubernetes with KubeRay; see docs/clusters.md. This file has never been launched.
# It needs KubeRay 1.5.1 or later, for authOptions.
# Change the image, which the Dockerfile beside it builds, and the entrypoint.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: raycmax-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raycmax
spec:
  entrypoint: raycmax run lift --workers 8 --address auto --cluster-wait 900 --out /runs/lift --resume
  backoffLimit: 2 # a new cluster goes on from the run folder
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 3600 # time to copy the run from the head
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec:
      # KubeRay submits through the dashboard, so it is on, but only inside the Kubernetes cluster.
      serviceType: ClusterIP
      enableIngress: false
      rayStartParams:
        num-cpus: "0" # the driver trains here
        disable-usage-stats: "true"
      template:
        spec:
          securityContext: {fsGroup: 1000}
          containers:
            - name: head
              image: &image YOUR_REGISTRY/raycmax:0.3.0
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: runs, mountPath: /runs}
          volumes:
            - name: runs
              persistentVolumeClaim: {claimName: raycmax-runs}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  requests: {cpu: "4", memory: 6Gi}
                  limits: {cpu: "4", memory: 6Gi}
