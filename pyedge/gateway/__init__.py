"""The service that runs sensors beside a PLC. docs/gateway.md is its manual."""
