"""The whole controller against seeded clusters and faults, in virtual time. See docs/architecture.md."""
