{{- define "modelyard.labels" -}}
app.kubernetes.io/name: modelyard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes the part's name. */}}
{{- define "modelyard.selector" -}}
app.kubernetes.io/name: modelyard
modelyard.dev/part: {{ . }}
{{- end }}

{{- define "modelyard.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "modelyard.anyAddress" -}}
{{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}
{{- end }}

{{- define "modelyard.tlsSecret" -}}
{{ .Values.gateway.tls.secretName | default "modelyard-tls" }}
{{- end }}

{{/* The Service that gateway.service describes. With TLS, the plain one stays inside the cluster. */}}
{{- define "modelyard.exposedService" -}}
{{ ternary "modelyard-https" "modelyard" .Values.gateway.tls.enabled }}
{{- end }}

{{- define "modelyard.gatewayUrl" -}}
{{- $hosts := list }}
{{- range .Values.ingress.hosts }}
  {{- if not (hasPrefix "*" .) }}{{ $hosts = append $hosts . }}{{ end }}
{{- end }}
{{- if .Values.gateway.url }}
  {{- trimSuffix "/" .Values.gateway.url }}
{{- else if and .Values.ingress.enabled $hosts }}
  {{- printf "%s://%s" (ternary "http" "https" (empty .Values.ingress.tls)) (first $hosts) }}
{{- else if .Values.gateway.tls.enabled }}
  {{- printf "https://modelyard-https.%s.svc.%s" .Release.Namespace .Values.clusterDomain }}
{{- else }}
  {{- printf "http://modelyard.%s.svc.%s" .Release.Namespace .Values.clusterDomain }}
{{- end }}
{{- end }}

{{/* The rest take (list ROOT PART). A Deployment's spec, up to its pods: a new pod is ready before an old one goes. */}}
{{- define "modelyard.rollout" -}}
{{- $part := last . -}}
replicas: {{ (get (first .).Values $part).replicas }}
# kube-proxy routes to a pod a moment after it is ready, and until then refuses connections to its Service.
minReadySeconds: 3
strategy:
  rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
selector:
  matchLabels:
    {{- include "modelyard.selector" $part | nindent 4 }}
{{- end }}

{{- define "modelyard.podLabels" -}}
{{- $root := first . }}
{{- $ours := include "modelyard.labels" $root | fromYaml }}
{{- $ours = merge $ours (include "modelyard.selector" (last .) | fromYaml) (dict "app.kubernetes.io/managed-by" "modelyard") }}
{{- merge $ours (get $root.Values (last .)).podLabels | toYaml }}
{{- end }}

{{- define "modelyard.podSpec" -}}
{{- $root := first . }}
{{- $part := last . -}}
serviceAccountName: modelyard-{{ $part }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "modelyard.selector" $part | nindent 8 }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field, $value := pick (get $root.Values $part) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "modelyard.container" -}}
{{- $root := first . }}
{{- $probed := ternary "http" "admin" (eq (last .) "console") -}}
name: {{ last . }}
image: {{ include "modelyard.image" $root | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources:
  {{- toYaml (get $root.Values (last .)).resources | nindent 2 }}
startupProbe:
  httpGet: {path: /healthz, port: {{ $probed }}}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 120
readinessProbe:
  httpGet: {path: /readyz, port: {{ $probed }}}
  periodSeconds: 2
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: {{ $probed }}}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}
