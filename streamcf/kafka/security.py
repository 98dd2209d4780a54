"""Logins and TLS. Secrets come from the environment, never from the configuration."""

import os
import ssl
from typing import Any

from streamcf.config.kafka import KafkaConfig
from streamcf.errors import ConfigError
from streamcf.extras import require_extra
from streamcf.kafka.oauth import token_provider

USERNAME = "STREAMCF_KAFKA_USERNAME"
PASSWORD = "STREAMCF_KAFKA_PASSWORD"
KEY_PASSWORD = "STREAMCF_KAFKA_KEY_PASSWORD"


def client_settings(config: KafkaConfig) -> dict[str, Any]:
    """kafka-python's settings for the login and for TLS."""
    settings: dict[str, Any] = {
        "security_protocol": config.security_protocol,
        "sasl_mechanism": config.sasl_mechanism,
        "ssl_context": _tls_context(config) if config.uses_tls else None,
    }
    if config.sasl_mechanism == "AWS_MSK_IAM":
        _check_aws_credentials()
    elif config.sasl_mechanism == "OAUTHBEARER":
        provider = token_provider(config, *_credentials())
        provider.token()  # the client would hide the cause of a failure
        settings["sasl_oauth_token_provider"] = provider
    elif config.sasl_mechanism:
        settings["sasl_plain_username"], settings["sasl_plain_password"] = _credentials()
    return settings


def login_source(config: KafkaConfig) -> str:
    """What to check when a login is refused."""
    if config.sasl_mechanism == "AWS_MSK_IAM":
        return "the AWS credentials, their region and their IAM policy"
    return f"`sasl_mechanism`, {USERNAME} and {PASSWORD}"


def _credentials() -> tuple[str, str]:
    """The SASL user name and password, or the OAuth client's id and secret."""
    missing = [name for name in (USERNAME, PASSWORD) if not os.environ.get(name)]
    if missing:
        raise ConfigError(f"kafka: `sasl_mechanism` needs {' and '.join(missing)} in the environment")
    return os.environ[USERNAME], os.environ[PASSWORD]


def _check_aws_credentials() -> None:
    """kafka-python signs the login itself, but without these it only times out."""
    require_extra("msk", "kafka: AWS_MSK_IAM")
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise ConfigError("kafka: AWS_MSK_IAM needs the cluster's region; set AWS_DEFAULT_REGION")
        if not session.get_credentials():
            raise ConfigError(
                "kafka: AWS_MSK_IAM found no AWS credentials; attach a role, "
                "or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
    except BotoCoreError as error:
        raise ConfigError(f"kafka: AWS_MSK_IAM cannot load the AWS credentials: {error}") from None


def _tls_context(config: KafkaConfig) -> ssl.SSLContext:
    """A context that checks the broker's certificate and name, and presents ours if there is one."""
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
    except OSError as error:
        raise ConfigError(f"kafka: cannot load `ca_file` {config.ca_file}: {error}") from None
    if config.cert_file:
        try:
            context.load_cert_chain(config.cert_file, config.key_file, os.environ.get(KEY_PASSWORD, ""))
        except OSError as error:
            raise ConfigError(
                f"kafka: cannot load `cert_file` {config.cert_file} and its key: {error}; "
                f"an encrypted key needs {KEY_PASSWORD} in the environment"
            ) from None
    return context
