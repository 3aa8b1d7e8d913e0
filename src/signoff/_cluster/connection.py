"""The connection to Temporal. Its client is asynchronous, so it runs in a separate thread."""

import asyncio
import logging
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from datetime import timedelta
from pathlib import Path
from typing import Any, Self, TypeVar

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import KeepAliveConfig, RetryConfig, RPCError, RPCStatusCode, TLSConfig

from signoff._core.cluster_config import ClusterConfig
from signoff._core.errors import SignoffError, UsageError
from signoff._core.text import one_line
from signoff._core.user_files import read_bytes

Value = TypeVar("Value")

TIMEOUT = timedelta(seconds=10)
_CAUSES = {
    "UnknownIssuer": "its certificate is not from a known authority; name that one's file as `ca`",
    "BadSignature": "its certificate is not from the authority that `ca` names",
    "NotValidForName": "its certificate is for another name; give that as `server_name`",
    "Expired": "a certificate has expired",
    "CertificateRequired": "it asks for a client certificate; give `cert` and `key`",
    "UnknownCA": "it does not accept the client certificate",
    "InvalidContentType": "it does not speak TLS",
    "KeyMismatch": "`key` is not the key of `cert`",
    "ConnectionRefused": "nothing listens there",
    "dns error": "there is no such host",
    "unreachable": "there is no route to it",
    "TimedOut": "it does not answer",
    "tcp connect error": "it cannot be reached",
}


def explain_error(error: BaseException) -> str:
    """Returns why a request failed, in plain words if the cause is a known one."""
    status = error.status if isinstance(error, RPCError) else None
    if status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED) or any(
        word in str(error) for word in ("Unauthenticated", "PermissionDenied")
    ):
        return "it refused the API key, or needs one (`api_key_env`)"
    known = (words for sign, words in _CAUSES.items() if sign in str(error))
    return next(known, one_line(str(error), 200) or "it does not answer")


def is_gone(error: BaseException) -> bool:
    """Whether the server answered "not found"."""
    return isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND


def _pem(root: Path, setting: str, name: str | None) -> bytes | None:
    if name is None:
        return None
    try:
        text = read_bytes(root / Path(name).expanduser()).decode("utf-8-sig", errors="replace")
    except UsageError as error:
        raise UsageError(
            f"cannot read the cluster's {setting}, {name}: {str(error).rpartition(': ')[2]}"
        ) from error
    if "-----BEGIN " not in text:
        raise UsageError(f"the cluster's {setting}, {name}, is not a PEM file")
    return text.replace("\r\n", "\n").encode()


def _api_key(variable: str | None) -> str | None:
    key = variable and os.environ.get(variable, "").strip()
    if variable and not key:
        raise UsageError("the variable that the cluster's `api_key_env` names is not set")
    return key


class Connection:
    def __init__(self, settings: ClusterConfig, root: Path, identity: str) -> None:
        self.settings, self.identity = settings, identity
        self._api_key = _api_key(settings.api_key_env)
        self._tls = settings.encrypted and TLSConfig(
            server_root_ca_cert=_pem(root, "ca", settings.ca),
            domain=settings.server_name,
            client_cert=_pem(root, "cert", settings.cert),
            client_private_key=_pem(root, "key", settings.key),
        )
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="cluster", daemon=True)

    def __enter__(self) -> Self:
        logging.getLogger("temporalio").addHandler(logging.NullHandler())
        self._thread.start()
        try:
            self.client = self.call(asyncio.wait_for(self._connect(), 2 * TIMEOUT.seconds))
        except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
            self.__exit__()
            raise SignoffError(
                f"cannot use the Temporal server at {self.settings.address}: {self._explain(error)}"
            ) from None
        return self

    def _explain(self, error: Exception) -> str:
        if is_gone(error):
            return f"it has no namespace {self.settings.namespace!r}"
        reason = explain_error(error)
        if not reason.startswith("Failed client connect"):
            return reason
        if not self._tls:
            return "it closed the connection; if it speaks TLS, set `tls` or `ca`"
        return f"it closed the connection; check `cert` and `key`, and that it speaks TLS ({reason})"

    async def _connect(self) -> Client:
        client = await Client.connect(
            self.settings.address,
            namespace=self.settings.namespace,
            api_key=self._api_key,
            tls=self._tls,
            identity=self.identity,
            connect_timeout=TIMEOUT,
            retry_config=RetryConfig(max_retries=2),
            keep_alive_config=KeepAliveConfig(interval_millis=15_000, timeout_millis=10_000),
            runtime=Runtime(telemetry=TelemetryConfig(logging=LoggingConfig("off"))),
        )
        request = DescribeNamespaceRequest(namespace=self.settings.namespace)
        await client.workflow_service.describe_namespace(request, timeout=TIMEOUT)
        return client

    def pollers(self, queue: str) -> list[str]:
        """Returns the workers that have asked this queue for a job in the last few minutes."""
        request = DescribeTaskQueueRequest(
            namespace=self.settings.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        try:
            found = self.call(self.client.workflow_service.describe_task_queue(request, timeout=TIMEOUT))
        except RPCError as error:
            raise SignoffError(
                f"the Temporal server does not list its workers: {explain_error(error)}"
            ) from error
        return sorted({poller.identity for poller in found.pollers})

    def begin(self, work: Coroutine[Any, Any, Value]) -> Future[Value]:
        """Start a coroutine on the connection's thread, without waiting for it."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def call(self, work: Coroutine[Any, Any, Value]) -> Value:
        return self.begin(work).result()

    def __exit__(self, *_: object) -> None:
        self.call(_cancel_other_tasks())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()


async def _cancel_other_tasks() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    if others:
        await asyncio.wait(others, timeout=5)
