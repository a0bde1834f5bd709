{{/* What the controller may do for the Prometheus Operator, KEDA, OpenShift and Open Data Hub. */}}

{{- define "modelyard.rules.platform" }}
{{- $on := .Values.settings.integrations | default dict }}
{{- if $on.monitoring }}
- apiGroups: [monitoring.coreos.com]
  resources: [podmonitors]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
{{- if $on.kedaAuth }}
- apiGroups: [keda.sh]
  resources: [triggerauthentications]
  verbs: [list, watch]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [list, watch]
{{- range $group, $resources := dict "" "serviceaccounts" "keda.sh" "triggerauthentications" "rbac.authorization.k8s.io" "roles, rolebindings" }}
- apiGroups: [{{ quote $group }}]
  resources: [{{ $resources }}]
  resourceNames: [inference-prometheus-auth]
  verbs: [get, create, patch, delete]
{{- end }}
# Only whoever has these rights may grant them.
- apiGroups: [""]
  resources: [pods]
  verbs: [get]
- apiGroups: [metrics.k8s.io]
  resources: [pods, nodes]
  verbs: [get, list, watch]
{{- end }}
{{- if $on.openshiftRoutes }}
- apiGroups: [route.openshift.io]
  resources: [routes]
  verbs: [list, watch]
{{- end }}
{{- if $on.caBundle }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [odh-kserve-custom-ca-bundle]
  verbs: [get, create, patch, delete]
{{- end }}
{{- end }}

{{/* In the release's own namespace. */}}
{{- define "modelyard.rules.platform.own" }}
{{- if (.Values.settings.integrations | default dict).openshiftRoutes }}
- apiGroups: [route.openshift.io]
  resources: [routes]
  verbs: [get, create, patch, delete]
# OpenShift asks for these to set or change a Route's host and its certificates.
- apiGroups: [route.openshift.io]
  resources: [routes/custom-host]
  verbs: [create, update]
{{- end }}
{{- end }}
