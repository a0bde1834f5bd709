{{- $part := list . "gateway" }}
{{- $gateway := .Values.gateway }}
{{- /* Settings are read once, so a change of those that the gateway uses must replace its pods. */}}
{{- $hash := pick .Values.settings "tracing" "logFormat" "accessLog" | toYaml | sha256sum }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: modelyard-gateway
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
        {{- merge (dict "modelyard.dev/admin-port" "9090" "modelyard.dev/kv-events-port" "5557" "modelyard.dev/settings-hash" $hash) $gateway.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "modelyard.podSpec" $part | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $gateway.shutdownDelaySeconds $gateway.drainSeconds 5 }}
      containers:
        - {{- include "modelyard.container" $part | nindent 10 }}
          args:
            - gateway
            - --namespace={{ .Release.Namespace }}
            - --listen={{ include "modelyard.anyAddress" . }}:8080
            - --internal-listen={{ include "modelyard.anyAddress" . }}:8000
            - --internal-tls-listen={{ include "modelyard.anyAddress" . }}:8443
            {{- if $gateway.tls.enabled }}
            - --tls-listen={{ include "modelyard.anyAddress" . }}:8444
            - {{ printf "--tls-secret=%s" (include "modelyard.tlsSecret" .) | quote }}
            {{- end }}
            - --admin-listen={{ include "modelyard.anyAddress" . }}:9090
            - --kv-events-listen={{ include "modelyard.anyAddress" . }}:5557
            - {{ printf "--key-api=modelyard-keys.%s.svc.%s:80" .Release.Namespace .Values.clusterDomain | quote }}
            - --settings=/etc/modelyard/settings.yaml
            - --shutdown-delay={{ int $gateway.shutdownDelaySeconds }}
            {{- range .Values.settings.tokenAudiences }}
            - {{ printf "--token-audience=%s" . | quote }}
            {{- end }}
            - --drain-seconds={{ int $gateway.drainSeconds }}
            {{- with $gateway.valkey.url }}
            - {{ printf "--valkey=%s" . | quote }}
            {{- end }}
          {{- if $gateway.valkey.passwordSecret.name }}
          env:
            - name: MODELYARD_VALKEY_PASSWORD
              valueFrom:
                secretKeyRef:
                  {{- toYaml $gateway.valkey.passwordSecret | nindent 18 }}
          {{- end }}
          ports:
            - {name: public, containerPort: 8080}
            - {name: internal, containerPort: 8000}
            - {name: internal-tls, containerPort: 8443}
            {{- if $gateway.tls.enabled }}
            - {name: public-tls, containerPort: 8444}
            {{- end }}
            - {name: admin, containerPort: 9090}
            - {name: kv-events, containerPort: 5557}
          volumeMounts:
            - {name: settings, mountPath: /etc/modelyard, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: modelyard-settings}
        # Certificates' keys pass through here, and should touch no disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "modelyard.exposedService" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelyard.labels" . | nindent 4 }}
  {{- $annotations := $gateway.service.annotations }}
  {{- if and $gateway.tls.enabled (.Values.settings.integrations | default dict).openshiftRoutes }}
  {{- /* It tells the controller which authority a re-encrypting Route must trust. */}}
  {{- $annotations = merge (dict "modelyard.dev/certificate-secret" (include "modelyard.tlsSecret" .)) ($annotations | default dict) }}
  {{- end }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $gateway.service.type }}
  {{- with $gateway.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  selector:
    {{- include "modelyard.selector" "gateway" | nindent 4 }}
  ports:
    - name: {{ ternary "https" "http" $gateway.tls.enabled }}
      port: {{ ternary 443 80 $gateway.tls.enabled }}
      targetPort: {{ ternary "public-tls" "public" $gateway.tls.enabled }}
      {{- with $gateway.service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- if $gateway.tls.enabled }}
---
# HTTPRoutes and the Ingress lead here.
apiVersion: v1
kind: Service
metadata:
  name: modelyard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelyard.labels" . | nindent 4 }}
spec:
  type: ClusterIP
  selector:
    {{- include "modelyard.selector" "gateway" | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: public}
{{- end }}
---
# Private services answer here, so it is never exposed. KServe's Service names lead to it, on KServe's ports.
apiVersion: v1
kind: Service
metadata:
  name: modelyard-internal
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelyard.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "modelyard.selector" "gateway" | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: internal}
    - {name: http-llm, port: 8000, targetPort: internal}
    - {name: https, port: 8443, targetPort: internal-tls}
    - {name: https-graph, port: 443, targetPort: internal-tls}
    - {name: tcp-kv-events, port: 5557, targetPort: kv-events}
