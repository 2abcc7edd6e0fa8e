"""Turn the stack that some code was written for into the stack of one of its routes."""

import attrs

from tfrecipe import versions
from tfrecipe.api.edit.template import CPU_PROJECT
from tfrecipe.catalog.gpus import Card
from tfrecipe.catalog.loader import Catalog
from tfrecipe.catalog.roles import roles
from tfrecipe.catalog.routes import Route, routes_for
from tfrecipe.catalog.stack import Stack
from tfrecipe.errors import ConflictError, InputError
from tfrecipe.recipe.stack_spec import Spec, StackSpec
from tfrecipe.text import format_list


def take_route(name: str, asked: StackSpec, catalog: Catalog) -> tuple[Route, StackSpec]:
    """Fit a route to the asked TensorFlow and cards, and return it with the stack that it installs."""
    route = _fitted(name, asked, catalog)
    if route.components:
        if fixed := sorted(asked.named.keys() & set(roles()) - {"tensorflow", "driver"}):
            message = f"the route {name} chooses {format_list(fixed)} itself"
            raise InputError("usage", message, "Leave that out, and edit the recipe afterwards.")
        return route, asked
    minor = "{}.{}".format(*versions.numbers(route.release))
    named = {project: Spec(name=project, version=minor) for project in route.companions} | asked.named
    named["tensorflow"] = Spec(name="tensorflow", version=route.release)
    if route.wheels:
        return route, attrs.evolve(asked, named=named, prebuilt=True, project=None)
    named.pop("driver", None)
    return route, StackSpec(named=named, prebuilt=True, project=CPU_PROJECT)


def _fitted(name: str, asked: StackSpec, catalog: Catalog) -> Route:
    known = {role: spec.version for role, spec in asked.named.items() if spec.version}
    if "tensorflow" not in known:
        hint = "Name the release that the code was written for, as tensorflow=1.15."
        raise InputError("usage", "--route needs a version of tensorflow", hint)
    cards = (*asked.cards, *map(Card, asked.capabilities))
    routes = {route.name: route for route in routes_for(Stack(versions=known, cards=cards), catalog)}
    if name not in routes:
        where = f" on {format_list(map(str, cards))}" if cards else ""
        message = f"the route {name} does not serve tensorflow {known['tensorflow']}{where}"
        hint = f"These do: {format_list(routes)}." if routes else "Check the version."
        raise ConflictError("no-route", message, hint, routes=list(routes))
    return routes[name]
