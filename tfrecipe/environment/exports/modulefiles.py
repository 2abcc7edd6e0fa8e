"""Export modulefiles. Unloading such a module restores the values that loading it replaced."""

import re

from tfrecipe.environment.activation import Activation
from tfrecipe.environment.exports.base import ExportContext
from tfrecipe.environment.host_driver import LIBCUDA, LOADER_CACHE
from tfrecipe.environment.variables import LIBRARIES, XLA_FLAGS
from tfrecipe.errors import InputError

_LUA_STUB = f"""\
local cache = io.open("{LOADER_CACHE}", "rb")
local driver = cache and cache:read("*a"):find("{LIBCUDA}", 1, true)
if cache then cache:close() end
if mode() ~= "load" or not driver then
  append_path("{LIBRARIES}", %s)
end"""
_TCL_STUB = f"""\
set driver 0
if {{![catch {{open {LOADER_CACHE} r}} cache]}} {{
  fconfigure $cache -translation binary
  set driver [expr {{[string first {LIBCUDA} [read $cache]] >= 0}}]
  close $cache
}}
if {{![module-info mode load] || !$driver}} {{
  append-path {LIBRARIES} %s
}}"""
# Environment Modules has no pushenv before version 5.1.
_TCL_SAVE = """\
set replaced {%s}
foreach name $replaced {
  if {[module-info mode load] && [info exists env($name)]} {
    setenv TFRECIPE_BEFORE_$name $env($name)
    unsetenv $name
  }
}"""
_TCL_RESTORE = """\
foreach name $replaced {
  if {[module-info mode remove] && [info exists env(TFRECIPE_BEFORE_$name)]} {
    unsetenv $name $env(TFRECIPE_BEFORE_$name)
    setenv TFRECIPE_BEFORE_$name {}
  }
}"""


def lmod(export: ExportContext) -> str:
    """Return a Lua modulefile for Lmod."""
    activation = _single_lines(export.activation())
    lines = [f"-- {export.heading}", f"whatis({_lua(export.name)})", 'family("tfrecipe")']
    lines += [f'pushenv("{name}", false)' for name in activation.unset]
    lines += [f'pushenv("{name}", {_lua(value)})' for name, value in activation.variables.items()]
    lines += [
        f'prepend_path("{name}", {_lua(":".join(folders))})' for name, folders in activation.prepend.items()
    ]
    if activation.xla_flag:
        lines.append(f'append_path("{XLA_FLAGS}", {_lua(activation.xla_flag)}, " ")')
    if activation.stub:
        lines.append(_LUA_STUB % _lua(":".join(activation.stub)))
    return "\n".join(lines) + "\n"


def tcl(export: ExportContext) -> str:
    """Return a Tcl modulefile for Environment Modules."""
    activation = _single_lines(export.activation())
    lines = ["#%Module1.0", f"# {export.heading}", f"module-whatis {_tcl(export.name)}"]
    lines.append(_TCL_SAVE % " ".join([*activation.unset, *activation.variables]))
    lines += [f"setenv {name} {_tcl(value)}" for name, value in activation.variables.items()]
    lines += [
        f"prepend-path {name} {_tcl(':'.join(folders))}" for name, folders in activation.prepend.items()
    ]
    if activation.xla_flag:
        lines.append(f'append-path --delim " " {XLA_FLAGS} {_tcl(activation.xla_flag)}')
    if activation.stub:
        lines.append(_TCL_STUB % _tcl(":".join(activation.stub)))
    return "\n".join([*lines, _TCL_RESTORE]) + "\n"


def _single_lines(activation: Activation) -> Activation:
    """Reject values with a line break, after which both module systems would run the rest as a command."""
    for name, value in [*activation.variables.items(), *activation.prepend.items()]:
        if "\n" in "".join(value):
            message = f"a module cannot set {name}, whose value has a line break"
            raise InputError("cannot-export", message, "Put the value on one line, or export profile.d.")
    return activation


def _lua(text: str) -> str:
    return '"' + re.sub(r'[\x00-\x1f"\\]', lambda found: f"\\{ord(found[0]):03}", text) + '"'


def _tcl(text: str) -> str:
    return '"' + re.sub(r'[\x00-\x1f"\\$\[\]{}]', lambda found: f"\\{ord(found[0]):03o}", text) + '"'
