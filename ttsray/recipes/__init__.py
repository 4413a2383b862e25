"""The recipe model, and one YAML file per target."""
