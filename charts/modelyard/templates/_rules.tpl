{{/* What each part may do in every namespace, and in the release's own. Server-side apply needs create and patch. */}}

{{- define "modelyard.rules.controller.ClusterRole" -}}
- apiGroups: [serving.kserve.io]
  resources:
    - inferenceservices
    - llminferenceservices
    - inferencegraphs
    - servingruntimes
    - clusterservingruntimes
    - llminferenceserviceconfigs
    - trainedmodels
  verbs: [list, watch]
- apiGroups: [serving.kserve.io]
  resources: [inferenceservices/status, llminferenceservices/status, inferencegraphs/status, trainedmodels/status]
  verbs: [patch]
# A finalizer keeps a config that is in use.
- apiGroups: [serving.kserve.io]
  resources: [llminferenceserviceconfigs, llminferenceserviceconfigs/status]
  verbs: [patch]
- apiGroups: [llm-d.ai, inference.networking.x-k8s.io]
  resources: [inferenceobjectives]
  verbs: [list, watch]
# Where owner references are policed, as on OpenShift, blockOwnerDeletion needs this.
- apiGroups: [serving.kserve.io]
  resources: [inferenceservices/finalizers, llminferenceservices/finalizers, inferencegraphs/finalizers]
  verbs: [update]
- apiGroups: [maas.opendatahub.io]
  resources: [maasmodelrefs, maasauthpolicies, maassubscriptions, externalmodels, aitenants, maastenantconfigs]
  verbs: [list, watch]
- apiGroups: [maas.opendatahub.io]
  resources:
    - maasmodelrefs/status
    - maasauthpolicies/status
    - maassubscriptions/status
    - externalmodels/status
    - aitenants/status
    - maastenantconfigs/status
  verbs: [patch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways]
  verbs: [list, watch]
# A tenant's namespace is made, and never changed or deleted.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch, create]
# A service's children.
- apiGroups: [modelyard.dev]
  resources: [servingroutes]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [modelyard.dev]
  resources: [servingrollouts]
  verbs: [list, watch, create, patch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [keda.sh]
  resources: [scaledobjects]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [services, secrets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods, configmaps, persistentvolumeclaims, serviceaccounts]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch, create, patch]
{{- if .Values.settings.adoptKserve }}
# What KServe made for a service, and would fight our children.
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [get, delete]
{{- end }}
{{- include "modelyard.rules.routing" . }}
{{- include "modelyard.rules.platform" . }}
# Who may manage other users' API keys.
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
# Registering the webhook's authority.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [modelyard]
  verbs: [list, watch, patch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [llminferenceservices.serving.kserve.io, llminferenceserviceconfigs.serving.kserve.io]
  verbs: [list, watch, patch]
{{- end }}

{{- define "modelyard.rules.controller.Role" -}}
- apiGroups: [modelyard.dev]
  resources: [apikeys]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [modelyard.dev]
  resources: [apikeys/status]
  verbs: [patch]
- apiGroups: [modelyard.dev]
  resources: [servingtenants]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [modelyard-controller]
  verbs: [get, update]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [modelyard-webhook]
  verbs: [update]
- apiGroups: [gateway.networking.k8s.io]
  resources: [referencegrants]
  verbs: [list, watch, create, patch, delete]
{{- include "modelyard.rules.platform.own" . }}
{{- end }}

{{- define "modelyard.rules.gateway.ClusterRole" -}}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [modelyard.dev]
  resources: [servingroutes]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
{{- end }}

{{- define "modelyard.rules.gateway.Role" -}}
- apiGroups: [modelyard.dev]
  resources: [apikeys]
  verbs: [list, watch]
- apiGroups: [modelyard.dev]
  resources: [servingtenants]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]
  resourceNames:
    - modelyard-providers
    - modelyard-reports
    - modelyard-usage
    - modelyard-internal-tls
    - {{ include "modelyard.tlsSecret" . | quote }}
  verbs: [list, watch]
{{- end }}
