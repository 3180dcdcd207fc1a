"""A program that runs the Python in its argument, such as imports, and then forks whenever `forks.py` asks.

Its standard input is a socket. A request is one byte with five descriptors: a file that says what to run, the three
standard streams, and a pipe on which to report the fork's id and later its exit code. It ends when the socket does.
"""

import contextlib
import gc
import marshal
import os
import select
import signal
import socket
import sys


def fork_on_request():
    """Return the descriptors of a request, and only in its fork."""
    requests, (woken, waker) = socket.socket(fileno=os.dup(0)), socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    reports = {}
    with requests, woken, waker:
        while True:
            if woken in select.select([requests, woken], [], [])[0]:
                woken.recv(4096)
                report_the_ended(reports)
                continue
            if not (descriptors := socket.recv_fds(requests, 1, 5)[1]):
                os._exit(0)
            *descriptors, report = descriptors
            if (pid := os.fork()) == 0:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                close(report, *reports.values())
                return descriptors
            close(*descriptors)
            reports[pid] = report
            tell(report, pid)


def report_the_ended(reports):
    while reports and (ended := os.waitpid(-1, os.WNOHANG))[0]:
        pid, status = ended
        tell(reports[pid], os.waitstatus_to_exitcode(status))
        close(reports.pop(pid))


def tell(report, number):
    with contextlib.suppress(BrokenPipeError):
        os.write(report, b"%d\n" % number)


def close(*descriptors):
    for descriptor in descriptors:
        os.close(descriptor)


def run(orders, *streams):
    with open(orders, "rb") as file:
        program, sys.argv[1:], folder, environment = marshal.loads(file.read())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    close(*streams)
    os.chdir(folder)
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment.items() - os.environ.items())
    exec(program, {})


gc.disable()
exec(sys.argv[1], {})
gc.freeze()
gc.enable()
run(*fork_on_request())
