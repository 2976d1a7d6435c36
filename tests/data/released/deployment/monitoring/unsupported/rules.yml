groups:
  - name: triton
    rules:
      - alert: WaitAgainstBudget
        expr: rate(nv_inference_queue_duration_us[5m]) / on(model) team:requests:rate5m > 1000
