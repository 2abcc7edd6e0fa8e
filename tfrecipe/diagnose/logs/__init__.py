"""The reader of build and run logs, and the rules that name a failure's cause."""
