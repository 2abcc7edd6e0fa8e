"""Modulefiles. Unloading one gives back the values that loading it replaced."""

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
# Before version 5.1 there is no pushenv.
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


def lmod(subject: ExportContext) -> str:
    activation = _single_lines(subject.activation())
    lines = [f"-- {subject.heading}", f"whatis({_lua(subject.name)})", 'family("tfrecipe")']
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


def tcl(subject: ExportContext) -> str:
    activation = _single_lines(subject.activation())
    lines = ["#%Module1.0", f"# {subject.heading}", f"module-whatis {_tcl(subject.name)}"]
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
    """Both module systems hand a line break to the shell in a way that runs the next line as a command."""
    for name, value in [*activation.variables.items(), *activation.prepend.items()]:
        if "\n" in "".join(value):
            message = f"a module cannot set {name}, whose value has a line break"
            raise InputError("cannot-export", message, "Put the value on one line, or export profile.d.")
    return activation


def _lua(text: str) -> str:
    return '"' + re.sub(r'[\x00-\x1f"\\]', lambda found: f"\\{ord(found[0]):03}", text) + '"'


def _tcl(text: str) -> str:
    return '"' + re.sub(r'[\x00-\x1f"\\$\[\]{}]', lambda found: f"\\{ord(found[0]):03o}", text) + '"'
