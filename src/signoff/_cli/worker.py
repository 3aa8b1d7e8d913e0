"""The `worker` command, which takes jobs from a cluster's queue."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from signoff._cli.output import say


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def worker(
    address: Annotated[
        str | None, _option("HOST:PORT", "The Temporal server. Default: localhost:7233.")
    ] = None,
    namespace: Annotated[str | None, _option("NAME", "Temporal's namespace. Default: default.")] = None,
    queue: Annotated[str | None, _option("NAME", "The same as the run's. Default: signoff.")] = None,
    label: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="LABEL", help="What this machine has, such as gpu. May be repeated."),
    ] = None,
    jobs: Annotated[int | None, _option("N", "How many agent calls at once. Default: 1.")] = None,
    device: Annotated[
        list[str] | None, _option("ID", "A device that takes one measurement at a time. May be repeated.")
    ] = None,
    name: Annotated[str | None, _option("TEXT", "Shown by `status`. Default: the host's name.")] = None,
    tls: Annotated[bool, typer.Option("--tls", help="Use TLS. Each of the next five implies it.")] = False,
    ca: Annotated[str | None, _option("FILE", "The authority of the server's certificate.")] = None,
    cert: Annotated[str | None, _option("FILE", "A client certificate.")] = None,
    key: Annotated[str | None, _option("FILE", "The client certificate's key.")] = None,
    server_name: Annotated[str | None, _option("HOST", "The name in the server's certificate.")] = None,
    api_key_env: Annotated[str | None, _option("VARIABLE", "The variable that holds an API key.")] = None,
    allow_unconfined: Annotated[
        bool, typer.Option("--allow-unconfined", help="Work even where there is no sandbox.")
    ] = False,
) -> None:
    """Take agent calls and measurements from a cluster's queue, until Ctrl-C.

    Whoever can write to that queue runs code here. Options override [cluster] in this folder's signoff.toml.
    """
    from signoff._api.cluster import run_worker

    server = {"address": address, "namespace": namespace, "queue": queue}
    machine = {"name": name, "labels": label or None, "jobs": jobs, "devices": device or None}
    access = {"tls": tls or None, "ca": ca, "cert": cert, "key": key, "server_name": server_name}
    options = {**server, **machine, **access, "api_key_env": api_key_env}
    given = {setting: value for setting, value in options.items() if value is not None}
    run_worker(
        Path(), given, unconfined=allow_unconfined, say=lambda text: say(f"{time.strftime('%X')} {text}")
    )
