"""Plan the work that a lock needs, and run it to put the lock's results in the store."""
