"""Run builds as Slurm jobs: this package has the backend, the Slurm client and the jobs' files."""
