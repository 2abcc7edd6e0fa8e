"""Read build and run logs, and name a failure's cause by the catalog's rules."""
