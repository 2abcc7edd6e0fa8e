"""Parse the arguments of `tfrecipe check`, and run it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfrecipe.api.check import CheckResult, check_recipe, check_stack
from tfrecipe.catalog.loader import catalog_of
from tfrecipe.catalog.model import REFUSE
from tfrecipe.catalog.routes import format_routes
from tfrecipe.cli import stack_options
from tfrecipe.cli.output import print_json
from tfrecipe.cli.progress import LineReporter
from tfrecipe.errors import CheckError
from tfrecipe.recipe.discovery import find_recipe, project_recipes
from tfrecipe.text import format_list, pluralize

EXAMPLES = """\
tfrecipe check tensorflow=1.8 cuda=9.1 --gpu K80
tfrecipe check lab cuda=10.0   # the recipe, if it had this
"""


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `tfrecipe check` to its parser."""
    text = "a recipe, or words such as tensorflow=1.8 cuda=9.1; with both, the recipe as if it had them"
    stack_options.add_stack(parser, "RECIPE|NAME=VERSION", text)


def execute(arguments: Namespace) -> None:
    """Print the findings on a recipe or a stack, and raise `CheckError` if a rule refuses it."""
    recipe, words = stack_options.parse_stack(arguments)
    if words and not recipe:
        result = check_stack(words, catalog_of(Path.cwd()), reporter := LineReporter())
        if own := project_recipes():
            reporter.note(
                f"only these words were judged; for a recipe too, name it first: {format_list(own)}"
            )
    elif words:
        from tfrecipe.api.edit.versions import text_with

        result = check_recipe(path := find_recipe(recipe), text_with(path, words))
    else:
        result = check_recipe(find_recipe(recipe))
    if not arguments.json:
        _print(result)
    if refusals := [finding for finding in result.findings if finding.level == REFUSE]:
        message = f"this stack is refused by {pluralize(len({finding.rule for finding in refusals}), 'rule')}"
        raise CheckError("refused", message, result=result)
    if arguments.json:
        print_json(result)


def _print(result: CheckResult) -> None:
    for finding in result.findings:
        print(f"{finding.level}: {finding.headline}\n  {finding.fix}")
    for line in format_routes(result.findings):
        print(line)
    for rule, reason in result.waived.items():
        print(f"waived: {rule}: {reason}")
    stack = ", ".join(f"{name} {version}" for name, version in result.stack.items())
    print(f"verdict: {result.verdict}" + (f" ({stack})" if stack else ""))
