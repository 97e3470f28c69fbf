# Deployments for a work pool named "mol". docs/operations.md has the commands.
# Workers start in a temporary folder, so MOL_SPEC and MOL_HOME must be absolute paths.
# Secrets, such as the address of the webhook, belong in the worker's environment and not here.
name: maxordinal
pull: []  # workers have maxordinal installed, so there is no code to fetch

definitions:
  pool: &pool
    name: mol
    job_variables:
      env:
        MOL_HOME: "{{ $MOL_HOME }}"

deployments:
  - name: on-demand
    entrypoint: molcore_flows.flows.train
    parameters: {spec: "{{ $MOL_SPEC }}"}
    work_pool: *pool

  - name: nightly
    entrypoint: molcore_flows.flows.retrain
    parameters: {spec: "{{ $MOL_SPEC }}"}
    schedules:
      - {cron: "0 3 * * *", timezone: UTC}
    concurrency_limit: 1
    work_pool: *pool

  - name: nightly
    entrypoint: molcore_flows.flows.predict  # writes predictions/NAME.csv in MOL_HOME
    parameters: {spec: "{{ $MOL_SPEC }}"}
    schedules:
      - {cron: "0 5 * * *", timezone: UTC}
    concurrency_limit: 1
    work_pool: *pool

  - name: on-demand
    entrypoint: molcore_flows.flows.compare
    parameters: {spec: "{{ $MOL_SPEC }}"}
    work_pool: *pool
