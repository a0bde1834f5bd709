{{- define "modelyard.rules.platform" }}
{{- end }}
