"""The optional dependencies, each of which comes with an extra of the package."""

from importlib.util import find_spec

from streamcf.errors import ConfigError

# By extra: the module that it brings, and the name under which that is installed.
_EXTRAS = {
    "content": ("sklearn", "scikit-learn"),
    "msk": ("botocore", "botocore"),
    "report": ("matplotlib", "matplotlib"),
}


def require_extra(extra: str, feature: str) -> None:
    """Refuse a feature whose extra is not installed. Nothing is imported, so this can come first."""
    module, package = _EXTRAS[extra]
    if find_spec(module) is None:
        raise ConfigError(
            f"{feature} needs {package}; install streamcf with its extra `{extra}`: "
            f'pip install ".[{extra}]" in its source folder'
        )
