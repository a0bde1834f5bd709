{{- if .Values.console.enabled }}
{{- $part := list . "console" }}
{{- $domain := printf "%s.svc.%s" .Release.Namespace .Values.clusterDomain }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: modelyard-console
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelyard.labels" . | nindent 4 }}
spec:
  {{- include "modelyard.rollout" $part | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "modelyard.podLabels" $part | nindent 8 }}
      {{- with .Values.console.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "modelyard.podSpec" $part | nindent 6 }}
      containers:
        - {{- include "modelyard.container" $part | nindent 10 }}
          args:
            - console
            - --serve={{ include "modelyard.anyAddress" . }}:8080
            - --namespace={{ .Release.Namespace }}
            - {{ printf "--gateway-url=http://modelyard.%s" $domain | quote }}
            - {{ printf "--gateway-admin=modelyard-gateway-pods.%s:9090" $domain | quote }}
            {{- range .Values.console.hosts }}
            - {{ printf "--host=%s" . | quote }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: modelyard-console
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelyard.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "modelyard.selector" "console" | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Its name has the address of every gateway, so the console finds their metrics with no right to list pods.
apiVersion: v1
kind: Service
metadata:
  name: modelyard-gateway-pods
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelyard.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "modelyard.selector" "gateway" | nindent 4 }}
  ports:
    - {name: admin, port: 9090, targetPort: admin}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: modelyard-console
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "modelyard.labels" . | nindent 4 }}
---
# A route says whether a user's token may be sent to its service. All else is done with that token.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: modelyard-console
  labels:
    {{- include "modelyard.labels" . | nindent 4 }}
rules:
  - apiGroups: [modelyard.dev]
    resources: [servingroutes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: modelyard-console
  labels:
    {{- include "modelyard.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: modelyard-console}
subjects:
  - {kind: ServiceAccount, name: modelyard-console, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
