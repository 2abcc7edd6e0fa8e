"""Give a build's variables to the tools that an old Bazel builds through `exec_tools`.

Bazel builds those in its execution configuration, which drops `--action_env`, and `--host_action_env`
came only later. But it applies a platform's mapped flags to each configuration that targets the platform.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfrecipe.build.workspace import Workspace
from tfrecipe.sources.bazel.declarations import workspace_files

# Bazel's default. Another name would not do: the tools of a tool are built without --platform_mappings.
_MAPPINGS = "platform_mappings"
_HOST_PLATFORMS = ("@local_config_platform//:host", "@bazel_tools//platforms:host_platform")


def map_variables_to_platforms(workspace: Workspace, names: Iterable[str]) -> None:
    """Add to the source a file that passes these variables on for every execution platform."""
    source = workspace.src.path
    if os.path.lexists(source / _MAPPINGS):
        workspace.context.reporter.warn(
            f"{workspace.step.name}: the source has its own {_MAPPINGS}, so what this Bazel builds through "
            "`exec_tools` gets only the variables that this file maps with --action_env=NAME"
        )
        return
    # Bare names take Bazel's own values, which may hold a newline that this file could not.
    flags = [f"    --action_env={name}" for name in names]
    platforms = dict.fromkeys([*_HOST_PLATFORMS, *_registered_platforms(source)])
    lines = ["platforms:", *(line for platform in platforms for line in (f"  {platform}", *flags))]
    (source / _MAPPINGS).write_text("\n".join(lines) + "\n")


def _registered_platforms(source: Path) -> Iterator[str]:
    for file in sorted(workspace_files(source)):
        text = file.read_text(errors="replace")
        for arguments in re.findall(r"\bregister_execution_platforms\(([^)]*)\)", text):
            yield from re.findall(r"""["']((?:@[\w.-]+)?//[\w./-]*:[\w./+-]+)["']""", arguments)
