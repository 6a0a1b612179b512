# For `dagster dev -w workspace.yaml` without DAGSTER_HOME. `narrative ui` uses the dagster.yaml inside the store.
telemetry:
  enabled: false
