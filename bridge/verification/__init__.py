"""Running a legacy project beside its migration, and comparing how the two train."""
