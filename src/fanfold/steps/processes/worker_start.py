"""The script that a worker process runs. Its arguments are its socket's descriptor, then the engine's `sys.path`."""

import sys

if __name__ == "__main__":
    sys.path[:] = sys.argv[2:]

    from fanfold.steps.processes.worker import serve

    serve(int(sys.argv[1]))
