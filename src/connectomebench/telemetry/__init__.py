"""CSV logs of what each stage used. telemetry/README.md explains the columns."""
