{{- define "modelyard.rules.routing" }}
{{- end }}
