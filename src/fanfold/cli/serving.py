"""The command that serves a folder of workflows."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from fanfold.cli.console import reserve_output, say
from fanfold.cli.logs import capture_logs
from fanfold.cli.options import LogLevelOption, RayOption, RunInOption, StoreOption
from fanfold.cli.supervisor import Supervisor
from fanfold.runner.loops import run_and_close


def serve(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where the workflow files are.")] = Path(),
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The port; 0 takes any free one.")] = 8470,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another name by which it is reached. Repeatable.")
    ] = None,
    store: StoreOption = None,
    ray: RayOption = None,
    run_in: RunInOption = None,
    log_level: LogLevelOption = None,
) -> None:
    """Serve a folder's workflows through a web page and an HTTP API, and drive their runs.

    Example: fanfold serve flows --port 8470
    """
    from fanfold.server.serving import serve as serve_folder

    reserve_output()
    capture_logs(log_level, is_server=True)
    with Supervisor() as supervisor:

        def when_signalled(stop: Callable[[], None]) -> None:
            supervisor.on_signal = lambda number: stop()

        run_and_close(serve_folder(folder, host, port, allow_host or (), store, ray, run_in, say, when_signalled))
        raise typer.Exit(128 + supervisor.signal if supervisor.signal else 1)
