"""Describes the public names and the commands as plain data, and finds what a later description breaks."""

import argparse
import contextlib
import enum
import importlib
import inspect
from unittest import mock

from release1.stored import run_command

MODULES = (
    "recio",
    "recio.errors",
    "recio.transforms",
    "recio.recipes",
    "recio.samplers",
    "recio.ops",
    "recio.ray",
    "recio.dali",
    "recio.mxnet",
    "recio.mxnet.base",
    "recio.mxnet.context",
    "recio.mxnet.gluon",
    "recio.mxnet.gluon.data",
    "recio.mxnet.gluon.data.vision",
    "recio.mxnet.image",
    "recio.mxnet.io",
    "recio.mxnet.ndarray",
    "recio.mxnet.recordio",
)
OPTIONAL_DEPENDENCIES = {"recio.ray": "ray.data", "recio.dali": "nvidia.dali"}
COMMANDS = ("recio", "im2rec", "rec2idx")

# Users never call these classes, so their constructors may change.
MADE_ONLY_BY_RECIO = ("Batch", "Stats", "MXDataIter", "Conv2dPlan", "Outputs", "Transform")

# Python calls these by position, so only their presence is pinned.
SPECIAL_METHODS = ("__len__", "__iter__", "__next__", "__getitem__", "__enter__", "__exit__", "__call__")

# What a class inherits from these packages changes with their versions.
OTHER_PACKAGES = ("builtins", "enum", "numpy", "typing")

THREAD_FLAGS = ("--threads", "--num-thread")
VARIADIC_KINDS = ("var_positional", "var_keyword")
KEYWORD_KINDS = ("keyword_only", "var_keyword")


def describe_module(module_name):
    """Map each name in `__all__`, and each `Class.member`, to its description."""
    module = importlib.import_module(module_name)
    names = {}
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            names[name] = {"kind": "module", "exports": sorted(value.__all__)}
        elif inspect.isclass(value):
            names[name] = describe_class(name, value)
            for member, description in describe_members(value).items():
                names[f"{name}.{member}"] = description
        elif callable(value):
            names[name] = {"kind": "function", "parameters": describe_parameters(value)}
        else:
            names[name] = {"kind": "attribute"}
    return names


def is_from_another_package(cls):
    return cls.__module__.partition(".")[0] in OTHER_PACKAGES


def describe_class(name, cls):
    description = {"kind": "class", "bases": public_bases(cls)}
    if issubclass(cls, enum.Enum):
        description["values"] = [f"{key}={member.value!r}" for key, member in cls.__members__.items()]
    elif name not in MADE_ONLY_BY_RECIO and has_own_constructor(cls):
        description["parameters"] = describe_parameters(cls)
    if hasattr(cls, "_fields"):
        description["tuple_fields"] = list(cls._fields)
    return description


def has_own_constructor(cls):
    own_classes = [base for base in cls.__mro__ if not is_from_another_package(base)]
    return any("__init__" in vars(base) or "__new__" in vars(base) for base in own_classes)


def public_bases(cls):
    """The base classes that users can name in `except` or `isinstance`."""
    exported = []
    for module_name in MODULES:
        if module_name not in OPTIONAL_DEPENDENCIES:
            exported += importlib.import_module(module_name).__all__
    names = []
    for base in cls.__mro__[1:-1]:
        if base.__name__ in exported or is_from_another_package(base):
            names.append(base.__name__)
    return names


def describe_members(cls):
    if issubclass(cls, enum.Enum):
        return {}
    members = {name: {"kind": "method"} for name in SPECIAL_METHODS if name in dir(cls)}
    for base in reversed(cls.__mro__):
        if is_from_another_package(base):
            continue
        # An annotation declares an attribute that only the instances have.
        for name in [*inspect.get_annotations(base), *vars(base)]:
            if not name.startswith("_"):
                members[name] = describe_member(cls, name)
    return dict(sorted(members.items()))


def describe_member(cls, name):
    """Fields, properties and cached properties are all attributes to a user."""
    member = inspect.getattr_static(cls, name, None)
    if isinstance(member, (staticmethod, classmethod)):
        return {"kind": "static method", "parameters": describe_parameters(getattr(cls, name))}
    if callable(member) and not inspect.isclass(member):
        return {"kind": "method", "parameters": describe_parameters(member)[1:]}
    return {"kind": "attribute"}


def describe_parameters(function):
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        kind = parameter.kind.name.lower()
        # No caller can use the name of *args or **kwargs.
        name = {"var_positional": "*", "var_keyword": "**"}.get(kind, parameter.name)
        description = {"name": name, "kind": kind}
        if parameter.default is not parameter.empty:
            description["default"] = describe_default(parameter.default)
        parameters.append(description)
    return parameters


def describe_default(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if inspect.isclass(value):
        return value.__name__
    return repr(value)


class ParserFound(BaseException):
    """Stops a command as it starts to parse its arguments. No `except Exception` catches it."""


def describe_commands():
    """Map each command and subcommand to its positionals and flags."""
    commands = {}
    for name in COMMANDS:
        stop_at_parsing = mock.patch.object(
            argparse.ArgumentParser, "parse_known_args", autospec=True, side_effect=ParserFound
        )
        with stop_at_parsing as parse_known_args, contextlib.suppress(ParserFound):
            run_command(name)
        parser = parse_known_args.call_args.args[0]
        commands.update(describe_parser(name, parser))
    return commands


def describe_parser(name, parser):
    positionals = []
    flags = {}
    commands = {name: {"positionals": positionals, "flags": flags}}
    # argparse has no public way to list a parser's arguments.
    for action in parser._actions:
        if action.nargs == argparse.PARSER:
            for subcommand, subparser in action.choices.items():
                commands.update(describe_parser(f"{name} {subcommand}", subparser))
        elif action.option_strings:
            for flag in action.option_strings:
                flags[flag] = describe_argument(action)
        else:
            positionals.append(describe_argument(action))
    return commands


def describe_argument(action):
    description = {"takes": 1 if action.nargs is None else action.nargs, "required": action.required}
    if not set(action.option_strings) & set(THREAD_FLAGS):
        description["default"] = describe_default(action.default)
    if action.choices is not None:
        description["choices"] = list(action.choices)
    return description


def broken_names(old_names, new_names):
    """List each way in which code that was written for the old names of a module could now fail."""
    problems = []
    for name, old in old_names.items():
        new = new_names.get(name)
        if new is None:
            problems.append(f"{name} is gone")
            continue
        for key in ("kind", "tuple_fields"):
            if key in old and old[key] != new.get(key):
                problems.append(f"{name}: {key} changed from {old[key]} to {new.get(key)}")
        for key in ("bases", "values", "exports"):
            for item in old.get(key, []):
                if item not in new.get(key, []):
                    problems.append(f"{name}: {item} is no longer among its {key}")
        for problem in broken_parameters(old.get("parameters"), new.get("parameters", [])):
            problems.append(f"{name}: {problem}")
    return problems


def broken_parameters(old_parameters, new_parameters):
    if old_parameters is None:
        return []
    problems = []
    old_by_name = {parameter["name"]: parameter for parameter in old_parameters}
    new_by_name = {parameter["name"]: parameter for parameter in new_parameters}

    for name, old in old_by_name.items():
        new = new_by_name.get(name)
        if new is None:
            problems.append(f"parameter {name} is gone")
            continue
        for key, value in old.items():
            if new.get(key) != value:
                problems.append(f"the {key} of {name} changed from {value} to {new.get(key)}")

    for name, new in new_by_name.items():
        is_optional = "default" in new or new["kind"] in VARIADIC_KINDS
        if name not in old_by_name and not is_optional:
            problems.append(f"the new parameter {name} is required")

    old_order = [name for name in old_by_name if name in new_by_name]
    new_order = [name for name in new_by_name if name in old_by_name]
    if old_order != new_order:
        problems.append(f"the order changed from {old_order} to {new_order}")
    for place, (name, old) in enumerate(old_by_name.items()):
        is_positional = old["kind"] not in KEYWORD_KINDS
        if is_positional and name in new_by_name and list(new_by_name).index(name) != place:
            problems.append(f"parameter {name} is no longer at position {place}")
    return problems


def broken_commands(old_commands, new_commands):
    """List each way in which a command line that was written for the old commands could now fail."""
    problems = []
    for command, old in old_commands.items():
        if command not in new_commands:
            problems.append(f"{command} is gone")
            continue
        old_arguments = arguments_of(old)
        new_arguments = arguments_of(new_commands[command])
        for name, argument in old_arguments.items():
            for problem in broken_argument(argument, new_arguments.get(name)):
                problems.append(f"{command} {name}: {problem}")
        for name, argument in new_arguments.items():
            if name not in old_arguments and argument["required"]:
                problems.append(f"{command} {name}: it is new and required")
    return problems


def arguments_of(command):
    """Flags by their names and positionals by their places, which is how a command line gives them."""
    arguments = dict(command["flags"])
    for place, positional in enumerate(command["positionals"]):
        arguments[f"positional {place}"] = positional
    return arguments


def broken_argument(old, new):
    if new is None:
        return ["it is gone"]
    problems = []
    for key in ("takes", "default"):
        if key in old and old[key] != new.get(key):
            problems.append(f"{key} changed from {old[key]} to {new.get(key)}")
    if new["required"] and not old["required"]:
        problems.append("it is now required")
    if "choices" in new and "choices" not in old:
        problems.append("it now takes only some values")
    if "choices" in new and not set(old.get("choices", [])) <= set(new["choices"]):
        problems.append(f"its choices changed from {old['choices']} to {new['choices']}")
    return problems
