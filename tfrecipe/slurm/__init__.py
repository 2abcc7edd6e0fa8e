"""The Slurm backend: its client, its jobs and the files through which they communicate."""
