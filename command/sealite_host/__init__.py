"""Keeps the import names `sealite_host.*` working. Nothing in Sealite uses them.

These names span the launcher, the builder and the development instance, so they are served from
the one folder that may import all three.
"""

import importlib
import sys
from types import ModuleType

# The modules that are in sealite_launcher under the same name. A package precedes its modules.
_LAUNCHER = (
    *("doctor", "launch", "locks", "production", "server", "storage", "threads"),
    *("monitoring", "monitoring.endpoint", "monitoring.metrics", "monitoring.monitor"),
    *("monitoring.status", "simulated", "simulated.authority", "simulated.collateral"),
    *("simulated.model", "simulated.quoting", "simulated.service"),
)
_SETUP, _DEVELOPMENT = "sealite_manifest.counter_setup", "sealite_command.development"
# For each module here, the modules in which its names are looked up, in order.
_HOMES = {name: [f"sealite_launcher.{name}"] for name in _LAUNCHER} | {
    "build": ["sealite_manifest.build", "sealite_manifest.builder"],
    "counters": [_SETUP],
    "counters.etcd": [f"{_SETUP}.etcd"],
    "counters.etcd_access": [f"{_SETUP}.etcd_access"],
    "counters.etcd_probe": [f"{_SETUP}.etcd_probe"],
    "counters.service": [f"{_SETUP}.service"],
    "counters.tpm": [f"{_SETUP}.tpm", "sealite_launcher.counter"],
    "counters.tpm_commands": [f"{_SETUP}.tpm_commands"],
    "counters.uri": [f"{_SETUP}.uri", "sealite_launcher.counter"],
    "development": [f"{_DEVELOPMENT}.serving"],
    "instance": [f"{_DEVELOPMENT}.instance"],
    "runtime": ["sealite_launcher.runtime", "sealite_manifest.runtime", f"{_DEVELOPMENT}.serving"],
    "simulated.platform": ["sealite_launcher.simulated.platform", "sealite_manifest.simulated"],
}


def _add_module(name: str, homes: list[str]) -> None:
    module = sys.modules[name] = ModuleType(name)
    for home in reversed(homes):
        names = vars(importlib.import_module(home))
        vars(module).update({key: names[key] for key in names if not key.startswith("__")})
    parent, _, child = name.rpartition(".")
    setattr(sys.modules[parent], child, module)


for _name, _homes in _HOMES.items():
    _add_module(f"{__name__}.{_name}", _homes)
