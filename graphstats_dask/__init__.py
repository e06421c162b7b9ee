"""Do groups of brain networks differ, by how much, and where?

Names load on first use, because importing xarray alone takes longer than ``graphstats --help`` may.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0.dev0"

_NAMES = {
    "GraphstatsWarning": "errors",
    "InputError": "errors",
    "as_connectomes": "connectomes",
    "as_kernel": "kernels",
    "association": "inference.ktst",
    "average_bands": "bands",
    "balance": "inference.balance",
    "by": "inference.splits",
    "cbt": "inference.cbt",
    "compute": "runtime.progress",
    "ktst": "inference.ktst",
    "localize": "inference.localize",
    "open_results": "io.results",
    "open_store": "io.store",
    "preprocess": "preprocessing",
    "read": "io",
    "report": "reporting.page",
    "sample_size": "inference.power",
    "save_results": "io.results",
    "simulate": "inference.simulation",
    "subject_difference": "inference.subjects",
    "subject_mean": "inference.subjects",
    "write_store": "io.store",
}
_MODULES = {
    "datasets": "datasets",
    "estimators": "estimators",
    "kernels": "kernels",
    "plot": "reporting.plot",
}

__all__ = [*_NAMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_module(f"{__name__}.accessor")
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    return getattr(import_module(f"{__name__}.{_NAMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
