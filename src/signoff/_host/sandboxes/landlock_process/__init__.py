"""The process that starts a command under Landlock, and supervises it. It imports only the standard library.

Landlock denies reads and writes in the kernel. It cannot say "read-only inside a writable folder", tell one
host from another or stop `chmod`, and older kernels do not cover Unix sockets or signals. So a seccomp filter
sends those system calls to this process, which allows or refuses each.
"""
