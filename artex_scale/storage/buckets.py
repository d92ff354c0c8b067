"""S3, Google Cloud Storage and Azure Blob Storage: one set of credentials for fsspec and GDAL."""

import os
import time
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from adlfs import AzureBlobFileSystem
    from azure.core.credentials import AccessToken
    from botocore.credentials import Credentials
    from fsspec import AbstractFileSystem
    from gcsfs import GCSFileSystem
    from s3fs import S3FileSystem

Options = dict[str, object]
Settings = dict[str, str]

_AZURE_SCOPE = "https://storage.azure.com/.default"
_RENEWAL_SECONDS = 300

#: By bucket and AWS settings, whether the user's keys may list it.
_takes_keys: dict[tuple[str, frozenset[tuple[str, str]]], bool] = {}
_azure_tokens: "dict[AzureBlobFileSystem, AccessToken]" = {}


class Cloud(NamedTuple):
    """For a URL, how to open its bucket in fsspec, and how to tell GDAL what that uses."""

    options: Callable[[str], Options]
    gdal_settings: "Callable[[AbstractFileSystem, str], Settings]"


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").upper() in ("YES", "TRUE", "ON", "1")


def _first_set(*variables: str) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)


def _aws_variables() -> frozenset[tuple[str, str]]:
    return frozenset(item for item in os.environ.items() if item[0].startswith(("AWS_", "HOME")))


@lru_cache(maxsize=4)
def _aws_keys(variables: frozenset[tuple[str, str]]) -> "Credentials | None":
    """What botocore finds under these `variables`. Temporary keys renew themselves."""
    from botocore.session import Session

    return Session().get_credentials()


@lru_cache(maxsize=4)
def _profile_endpoint(variables: frozenset[tuple[str, str]]) -> str | None:
    from botocore.configprovider import ConfiguredEndpointProvider
    from botocore.session import Session

    session = Session()
    config = session.full_config, session.get_scoped_config()
    return ConfiguredEndpointProvider(*config, "s3").provide()


def s3_server() -> str:
    """The address of the server that the variables or the profile name, unless it is Amazon."""
    return _s3_endpoint() or _profile_endpoint(_aws_variables()) or ""


def _s3_endpoint() -> str | None:
    """The server that the AWS variable names, or else GDAL's own."""
    endpoint = _first_set("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_S3_ENDPOINT")
    if not endpoint or "://" in endpoint:
        return endpoint
    is_secure = _is_set("AWS_HTTPS") or "AWS_HTTPS" not in os.environ
    return f"https://{endpoint}" if is_secure else f"http://{endpoint}"


def _s3_options(url: str) -> Options:
    options: Options = {
        "requester_pays": bool(os.environ.get("AWS_REQUEST_PAYER")),
        "endpoint_url": _s3_endpoint(),
        "client_kwargs": {"region_name": _first_set("AWS_REGION")},  # which botocore overlooks
        "config_kwargs": {"max_pool_connections": 64},  # botocore's 10 would queue the rest
        "use_listings_cache": False,  # other processes write there too
    }
    if _is_set("AWS_NO_SIGN_REQUEST"):
        return options | {"anon": not _is_own_bucket(url, options)}
    return options | {"anon": _aws_keys(_aws_variables()) is None}


def _is_own_bucket(url: str, options: Options) -> bool:
    """Whether the user has keys that may list a bucket.

    `AWS_NO_SIGN_REQUEST` is set for the sake of a public source, and must not lock its user out of
    the bucket that the maps go to.
    """
    from botocore.exceptions import BotoCoreError, ClientError
    from s3fs import S3FileSystem

    bucket, _, key = url.partition("://")[2].partition("/")
    if (question := (bucket, _aws_variables())) not in _takes_keys:
        try:
            if has_keys := _aws_keys(question[1]) is not None:
                files = S3FileSystem(**options, anon=False)
                files.call_s3("list_objects_v2", Bucket=bucket, Prefix=key, MaxKeys=1)
        except (PermissionError, ClientError):
            has_keys = False
        except (OSError, BotoCoreError):  # no answer yet, so ask again next time
            return False
        _takes_keys[question] = has_keys
    return _takes_keys[question]


@lru_cache(maxsize=64)
def _amazon_region(files: "S3FileSystem", bucket: str) -> str | None:
    """Amazon names a bucket's region even in a refusal."""
    try:
        answer = files.call_s3("head_bucket", Bucket=bucket)
    except OSError as error:
        if (answer := getattr(error.__cause__, "response", None)) is None:
            raise
    return answer["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")


def _s3_settings(files: "S3FileSystem", url: str) -> Settings:
    client = files.s3.meta
    settings = {"AWS_NO_SIGN_REQUEST": "YES"}
    if not files.anon and (found := _aws_keys(_aws_variables())):
        keys = found.get_frozen_credentials()
        settings = {
            "AWS_NO_SIGN_REQUEST": "NO",
            "AWS_ACCESS_KEY_ID": keys.access_key,
            "AWS_SECRET_ACCESS_KEY": keys.secret_key,
            "AWS_SESSION_TOKEN": keys.token or "",
        }
    if client.region_name and client.region_name != "aws-global":
        settings["AWS_REGION"] = client.region_name
    endpoint = urlsplit(client.endpoint_url)
    if files.endpoint_url or not endpoint.netloc.endswith(".amazonaws.com"):
        settings |= {
            "AWS_S3_ENDPOINT": endpoint.netloc + endpoint.path.rstrip("/"),
            "AWS_HTTPS": "YES" if endpoint.scheme == "https" else "NO",
            "AWS_VIRTUAL_HOSTING": os.environ.get("AWS_VIRTUAL_HOSTING", "FALSE"),
        }
    elif region := _amazon_region(files, url.split("/")[2]):
        # GDAL would ask the global endpoint, which does not lead to opt-in regions.
        settings |= {"AWS_REGION": region, "AWS_S3_ENDPOINT": f"s3.{region}.amazonaws.com"}
    return settings


def _google_options(url: str) -> Options:
    """Without credentials gcsfs reads as anyone, and with them it reads public buckets too."""
    return {"use_listings_cache": False}


def _google_settings(files: "GCSFileSystem", url: str) -> Settings:
    headers: dict[str, str] = {}
    files.credentials.apply(headers)  # which renews the token when it is due
    bearer = {name.lower(): value for name, value in headers.items()}.get("authorization")
    return {
        "CPL_GS_ENDPOINT": files.base.removesuffix("storage/v1/"),
        "GS_NO_SIGN_REQUEST": "YES",  # GDAL is not to look for credentials of its own
    } | ({"GDAL_HTTP_HEADERS": f"Authorization: {bearer}"} if bearer else {})


def _azure_options(url: str) -> Options:
    """adlfs has its own names for the variables that GDAL and the Azure command line use."""
    return {
        "account_name": _first_set("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"),
        "account_key": _first_set(
            "AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ACCESS_KEY", "AZURE_STORAGE_KEY"
        ),
        "connection_string": _first_set("AZURE_STORAGE_CONNECTION_STRING"),
        "sas_token": _first_set("AZURE_STORAGE_SAS_TOKEN"),
        "anon": _is_set("AZURE_STORAGE_ANON") or _is_set("AZURE_NO_SIGN_REQUEST"),
        "use_listings_cache": False,
    }


def _azure_settings(files: "AzureBlobFileSystem", url: str) -> Settings:
    if files.connection_string:
        return {"AZURE_STORAGE_CONNECTION_STRING": files.connection_string}
    settings = {"AZURE_STORAGE_ACCOUNT": files.account_name, "AZURE_NO_SIGN_REQUEST": "NO"}
    if files.account_key:
        return settings | {"AZURE_STORAGE_ACCESS_KEY": files.account_key}
    if files.sas_token:
        return settings | {"AZURE_STORAGE_SAS_TOKEN": files.sas_token.removeprefix("?")}
    if files.sync_credential is None:
        return settings | {"AZURE_NO_SIGN_REQUEST": "YES"}
    token = _azure_tokens.get(files)  # some credentials would run a program for each read
    if token is None or token.expires_on < time.time() + _RENEWAL_SECONDS:
        token = _azure_tokens[files] = files.sync_credential.get_token(_AZURE_SCOPE)
    return settings | {"AZURE_STORAGE_ACCESS_TOKEN": token.token}


CLOUDS = {
    "s3": Cloud(_s3_options, _s3_settings),
    "gs": Cloud(_google_options, _google_settings),
    "az": Cloud(_azure_options, _azure_settings),
}
