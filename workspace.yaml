load_from:
  - python_module:
      module_name: dagster_defs.definitions
      location_name: narrative
