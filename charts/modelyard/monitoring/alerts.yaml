# Prometheus rules. The chart wraps this file in a PrometheusRule; elsewhere, name it in `rule_files`.
groups:
  - name: modelyard-services
    rules:
      - alert: ModelyardServiceNotReady
        expr: |
          max by (namespace, name) (modelyard_controller_service_ready{reason!~"Stopped|NoReplicas"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} has not been ready for 15 minutes"
          description: "`modelyard describe` gives the cause."
      - alert: ModelyardUpdateStuck
        expr: |
          max by (namespace, name) (modelyard_controller_service_up_to_date{reason!~"Stopped|NoReplicas|Analysing|RolledBack"}) == 0
          and on (namespace, name) modelyard_controller_service_ready == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} still serves from an earlier spec"
          description: "The condition UpToDate gives the cause."
      - alert: ModelyardCanaryRolledBack
        expr: max by (namespace, name) (modelyard_controller_service_up_to_date{reason="RolledBack"}) == 0
        labels: {severity: warning}
        annotations:
          summary: "The canary of {{ $labels.namespace }}/{{ $labels.name }} was rolled back"
          description: "The stable revision serves. The condition UpToDate has the figures."
      - alert: ModelyardHighErrorRate
        expr: |
          sum by (namespace, name, component) (rate(modelyard_gateway_requests_total{code=~"5..", code!="501"}[5m]))
          / sum by (namespace, name, component) (rate(modelyard_gateway_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.component }} of {{ $labels.namespace }}/{{ $labels.name }} fails {{ $value | humanizePercentage }} of requests"
          description: "See its replicas' logs, and the gateway's."
      - alert: ModelyardReplicasEjected
        expr: max by (namespace, name, component) (modelyard_gateway_replicas_ejected) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.component }} of {{ $labels.namespace }}/{{ $labels.name }} has sick replicas"
          description: "They are ready, but fail or hang, so the gateway avoids them. Its log names the pods."
      - alert: ModelyardLlmSaturated
        expr: |
          max by (namespace, name) (modelyard_gateway_llm_saturation) >= 1
          and on (namespace, name) sum by (namespace, name) (rate(modelyard_gateway_requests_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The replicas of {{ $labels.namespace }}/{{ $labels.name }} are full"
          description: "Requests wait, or are refused with 429. Allow more replicas."
  - name: modelyard-parts
    rules:
      - alert: ModelyardNoLeader
        expr: absent(leader_election_master_status{name="modelyard-controller"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No modelyard controller leads, or none is scraped"
          description: "Models serve on, but nothing is updated, scaled or woken."
      - alert: ModelyardNoGateway
        expr: absent(modelyard_gateway_routes)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No modelyard gateway runs, or none is scraped"
          description: "Every request passes through a gateway."
      - alert: ModelyardGatewaySilent
        expr: max(modelyard_controller_gateways{state="silent"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The controller gets no reports from a ready gateway"
          description: "No service becomes ready or scales down meanwhile. Check what may block the gateway's admin port."
      - alert: ModelyardReconcileErrors
        # Other operators have metrics of this name too.
        expr: |
          sum by (controller) (
            rate(controller_runtime_reconcile_errors_total[5m]) and on (job, instance) modelyard_controller_gateways
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The controller's {{ $labels.controller }} loop keeps failing"
          description: "The controller's log has the cause."
      - alert: ModelyardQuotaStoreDown
        expr: min(modelyard_gateway_quota_store_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A gateway cannot save its quota counters"
          description: "Check Valkey, or on one machine the disk of the state folder."
