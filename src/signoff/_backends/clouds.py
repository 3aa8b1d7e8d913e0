"""The credentials of AWS, Google Cloud and Azure. Only an agent whose provider is that cloud gets them.

The variables and files are those of each SDK's default chain:
https://docs.aws.amazon.com/sdkref/latest/guide/standardized-credentials.html
https://cloud.google.com/docs/authentication/application-default-credentials
https://learn.microsoft.com/azure/developer/javascript/sdk/authentication/credential-chains
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from signoff._backends.connection import Connection, Login, folder_from, matching

FILE_VARIABLES = """
    AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE
    AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE GOOGLE_APPLICATION_CREDENTIALS
    AZURE_CLIENT_CERTIFICATE_PATH AZURE_FEDERATED_TOKEN_FILE
    CLAUDE_CODE_CLIENT_KEY ANTHROPIC_IDENTITY_TOKEN_FILE OPENAI_IDENTITY_TOKEN_FILE
""".split()
"""Variables that name a file with credentials. The file is hidden from whatever does not get the variable."""

Cloud = Callable[[Connection, Mapping[str, str]], Connection]
"""Adds a cloud's credentials to a connection, given the variables that the user's program would have."""


def private_folders() -> list[Path]:
    return [_gcloud_folder(), _azure_folder()]


def _gcloud_folder() -> Path:
    return folder_from("CLOUDSDK_CONFIG", ".config/gcloud")


def _azure_folder() -> Path:
    return folder_from("AZURE_CONFIG_DIR", ".azure")


def with_aws(connection: Connection, variables: Mapping[str, str]) -> Connection:
    home = Path.home()
    sessions = (*home.glob(".aws/sso/cache/*.json"), *home.glob(".aws/login/cache/*.json"))
    return replace(
        connection,
        env={**matching(r"AWS_\w+", variables), **connection.env},
        files={**connection.files, **{name: home / name for name in (".aws/config", ".aws/credentials")}},
        logins={**connection.logins, **{os.path.relpath(path, home): Login(path) for path in sessions}},
    )


def with_google(connection: Connection, variables: Mapping[str, str]) -> Connection:
    names = r"GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_\w+|VERTEX_\w+)|(GCLOUD|GCP)_PROJECT|GCE_METADATA_\w+"
    file = "application_default_credentials.json"
    return replace(
        connection,
        env={**matching(names, variables), **connection.env},
        files={**connection.files, f".config/gcloud/{file}": _gcloud_folder() / file},
    )


def with_azure(connection: Connection, variables: Mapping[str, str]) -> Connection:
    names = r"AZURE_(?!CONFIG_DIR|DEVOPS|STORAGE)\w+|(IDENTITY|MSI)_(ENDPOINT|HEADER|SECRET)"
    files = {f".azure/{path.name}": path for path in _azure_folder().glob("*.json")}
    return replace(
        connection,
        env={**matching(names, variables), **connection.env},
        files={**connection.files, **files},
    )
