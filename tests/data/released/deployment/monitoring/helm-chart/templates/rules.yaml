{{- range .Values.models }}
{{ include "rule" (dict "expr" "rate(nv_inference_queue_duration_us[1m])" "model" .) }}
{{- end }}
