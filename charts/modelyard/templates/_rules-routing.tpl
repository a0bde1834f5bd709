{{- define "modelyard.rules.routing" }}
{{- with .Values.settings.integrations }}
{{- if .externalRouting }}
# External routing: a service's pool, and the accounts of its picker and its sidecar.
- apiGroups: [inference.networking.k8s.io]
  resources: [inferencepools]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, create, patch, delete]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [get, list, watch, create, patch, delete]
# Only held to be granted to those accounts: nobody may grant a right that they lack.
- apiGroups: [""]
  resources: [pods]
  verbs: [get]
- apiGroups: [llm-d.ai, inference.networking.x-k8s.io]
  resources: [inferenceobjectives, inferencemodelrewrites]
  verbs: [get, list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
# Whether a closed model is guarded.
- apiGroups: [kuadrant.io]
  resources: [authpolicies]
  verbs: [list, watch]
{{- if .istio }}
- apiGroups: [networking.istio.io]
  resources: [destinationrules]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
{{- if .kuadrant }}
- apiGroups: [kuadrant.io]
  resources: [authpolicies]
  verbs: [get, create, patch, delete]
- apiGroups: [networking.istio.io]
  resources: [envoyfilters]
  verbs: [list, watch{{ if .authorinoTlsHost }}, get, create, patch{{ end }}, delete]
{{- end }}
{{- end }}
{{- end }}
{{- end }}
