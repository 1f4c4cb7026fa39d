"""YAML as users write it in a job file or an option."""

import re
from collections.abc import Hashable
from typing import Any

import yaml

from tuner._common.errors import InputError
from tuner._common.limits import DEEPEST_JOB, check_nesting


def _members(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [member for pair in node.value for member in pair]
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []


class _Loader(yaml.SafeLoader):
    def fetch_flow_collection_start(self, kind: Any) -> None:
        """The scanner's time grows with the square of the open brackets."""
        if self.flow_level > DEEPEST_JOB:
            raise RecursionError
        super().fetch_flow_collection_start(kind)

    def construct_document(self, node: yaml.Node) -> Any:
        check_nesting(node, _members)
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError) as error:  # such as the date 2021-13-01
            problem = f"{str(node.value)[:40]!r} is not a valid {node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(None, None, problem, node.start_mark) from error

    def construct_scalar(self, node: Any) -> Any:
        """JSON writes a rare letter as two halves."""
        halves = super().construct_scalar(node).encode("utf-16-le", "surrogatepass")
        return halves.decode("utf-16-le", "replace")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """YAML would let the later of two equal keys win without a word."""
        seen = set()
        for key in (key for key in _members(node)[::2] if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value!r} comes twice", key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, source: object) -> Any:
    try:
        # Text that is copied from a web page has no-break spaces after its keys and before them.
        return yaml.load(
            re.sub(r"(?m)(^|(?<=:))[ \xa0]+", lambda m: " " * len(m[0]), text), _Loader
        )
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        remedy = "Use spaces, not tabs" if "\\t" in str(error.problem) else "Correct the YAML there"
        raise InputError(f"{source}{line}: {error.problem}. {remedy}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not YAML: {str(error)[:80]}") from error
    except RecursionError:
        raise InputError(
            f"{source} is nested over {DEEPEST_JOB} levels deep. Flatten it."
        ) from None


def inline_list(value: Any, key: str, example: str) -> Any:
    """Text as the inside of a YAML list, which is how an option takes names with details."""
    if not isinstance(value, str):
        return value
    try:
        return parse_yaml(f"[{value}]", key)
    except InputError as error:
        raise InputError(f'{key}: {value[:200]!r} is not a list such as "{example}".') from error
