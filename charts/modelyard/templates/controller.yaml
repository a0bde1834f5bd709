{{- $part := list . "controller" }}
{{- $settings := toYaml .Values.settings }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: modelyard-settings
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelyard.labels" . | nindent 4 }}
data:
  settings.yaml: |
    {{- $settings | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: modelyard-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelyard.labels" . | nindent 4 }}
spec:
  {{- include "modelyard.rollout" $part | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "modelyard.podLabels" $part | nindent 8 }}
      annotations:
        {{- /* Settings are read once, so a change must replace the pods. */}}
        {{- merge (dict "modelyard.dev/settings-hash" (sha256sum $settings)) .Values.controller.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "modelyard.podSpec" $part | nindent 6 }}
      containers:
        - {{- include "modelyard.container" $part | nindent 10 }}
          args:
            - controller
            - --backend=cluster
            - --namespace={{ .Release.Namespace }}
            - {{ printf "--image=%s" (include "modelyard.image" .) | quote }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            - {{ printf "--gateway-url=%s" (include "modelyard.gatewayUrl" .) | quote }}
            - {{ printf "--internal-gateway=modelyard-internal.%s.svc.%s:80" .Release.Namespace .Values.clusterDomain | quote }}
            - --settings=/etc/modelyard/settings.yaml
            - --admin-listen={{ include "modelyard.anyAddress" . }}:9090
            - --metrics-listen={{ include "modelyard.anyAddress" . }}:9091
            - --webhook-listen={{ include "modelyard.anyAddress" . }}:9443
            - --key-api-listen={{ include "modelyard.anyAddress" . }}:9080
            {{- if and .Values.gateway.tls.enabled (not .Values.gateway.tls.secretName) }}
            {{- $service := printf "modelyard-https.%s.svc" .Release.Namespace }}
            {{- $inUrl := (include "modelyard.gatewayUrl" . | urlParse).hostname }}
            {{- $hosts := list $inUrl $service (printf "%s.%s" $service .Values.clusterDomain) }}
            {{- range concat $hosts .Values.gateway.tls.hosts | uniq }}
            - {{ printf "--tls-host=%s" . | quote }}
            {{- end }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 9090}
            - {name: metrics, containerPort: 9091}
            - {name: webhook, containerPort: 9443}
            - {name: keys, containerPort: 9080}
          volumeMounts:
            - {name: settings, mountPath: /etc/modelyard, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: modelyard-settings}
        # The webhook's key passes through here, and should touch no disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
---
# The gateways pass callers of /maas-api on to any replica here.
apiVersion: v1
kind: Service
metadata:
  name: modelyard-keys
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelyard.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "modelyard.selector" "controller" | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: keys}
