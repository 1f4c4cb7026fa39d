"""The `feature_groups` of a job: which features each one's switch turns on and off."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from tuner._common.errors import InputError, unknown
from tuner._common.validation import split_commas
from tuner._common.yamltext import inline_list

SWITCH = "use_"
MOST_GROUPS = 16


def written_groups(written: Any) -> dict[str, list[str]]:
    """Names with their members. A name alone is its own member."""
    groups: dict[str, list[str]] = {}
    written = inline_list(written, "feature_groups", "ndvi, texture: [glcm, gaussian]")
    for item in written if isinstance(written, list | tuple) else [written]:
        for name, named in (item if isinstance(item, Mapping) else {str(item): None}).items():
            named = [name] if named is None else split_commas(named)
            groups[str(name)] = list(
                map(str, named if isinstance(named, list | tuple) else [named])
            )
    for name, members in groups.items():
        if not name.replace("-", "").replace("_", "").isalnum() or len(name) > 100:
            raise InputError(
                f"feature_groups: {name!r} cannot name a group. Use a word, as in "
                f"{{texture: {members}}}."
            )
        if not members:
            raise InputError(f"feature_groups.{name} is empty. List its features.")
    if len(groups) > MOST_GROUPS:
        raise InputError(f"There are {len(groups)} feature_groups. Join some, to {MOST_GROUPS}.")
    return groups


def switches_of(
    groups: Mapping[str, list[str]], features: Sequence[str], kinds: Mapping[str, list[str]]
) -> dict[str, frozenset[int]]:
    """A member is a feature, one of the `kinds` that a scene's features have, or a pattern."""
    places = {feature: place for place, feature in enumerate(features)}

    def matching(member: str, name: str) -> list[int]:
        word = member.casefold()
        found = [member] if member in places else kinds.get(word) or [
            feature for feature in features if fnmatchcase(feature.casefold(), word)
        ]  # fmt: skip
        if not found:
            problem = unknown("feature", member, [*kinds, *features])
            raise InputError(f"feature_groups.{name}: {problem}")
        return [places[feature] for feature in found]

    return {
        SWITCH + name: frozenset(place for member in members for place in matching(member, name))
        for name, members in groups.items()
    }
