"""cluster-manager and project-manager, behind BCS's API gateway."""
