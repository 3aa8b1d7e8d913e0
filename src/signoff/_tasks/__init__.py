"""The task board's loop: the scheduler, the manager, the supervisor and goals."""
