# Adds Triton pods when requests wait over 20 ms.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: triton
  namespace: search
spec:
  scaleTargetRef:
    name: triton
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      name: queue-wait-ms
      metricType: Value
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        threshold: "20"
        query: |
          avg(
            increase(nv_inference_queue_duration_us{namespace="search"}[1m])
            / clamp_min(increase(nv_inference_request_success{namespace="search"}[1m]), 1)
          ) / 1000
